#include <fftw3.h>
#include <fmt/format.h>

#include "common/worker_pool.hpp"
#include "cpu/cpu_plan.hpp"

namespace fftd::cpu {
namespace {

/// Each batch runs whole on one worker. There are two slots a worker, so that none waits for the data thread.
class CpuBackend final : public Backend {
 public:
  explicit CpuBackend(const BackendContext& context)
      : memory_(context.host_memory),
        waker_(context.waker),
        workers_(usable_cores()),
        slots_(std::size_t{2} * workers_),
        pool_(workers_) {}

  [[nodiscard]] std::string_view name() const override { return "cpu"; }
  [[nodiscard]] std::string description() const override {
    return fmt::format("{} on {} threads", static_cast<const char*>(fftw_version), workers_);
  }

  [[nodiscard]] std::uint64_t host_bytes(const Transform& transform) const override {
    return CpuPlan::least_bytes(transform) + CpuStreamState::bytes_for(transform);
  }

  std::shared_ptr<Plan> make_plan(const Transform& transform, PlanEffort effort) override {
    return CpuPlan::make(transform, effort, workers_, memory_);
  }

  std::unique_ptr<StreamState> attach(const Plan& plan, const MirroredRing&, const MirroredRing&) override {
    return std::make_unique<CpuStreamState>(plan.transform, memory_);
  }

  [[nodiscard]] std::size_t slots() const override { return slots_.size(); }

  void submit(std::size_t index, Batch& batch) override {
    // Up to here the transform takes less time than waking a worker, or than waiting for one of few cores.
    const std::uint64_t most_samples_inline = workers_ <= 2 ? 65536 : 16384;
    Slot& slot = slots_[index];
    slot.finished = false;
    slot.turns.clear();
    for (Job* job : batch.jobs)
      slot.turns.push_back(static_cast<CpuStreamState*>(job->stream)->turns_given++);

    const Transform& transform = batch.plan->transform;
    const std::uint64_t samples =
        std::uint64_t{std::max(batch.frames, 1U)} * transform.frame_samples() * transform.channels;
    // Detection's time depends on the signal, and can be a thousand times the transform's.
    if (batch.alone && samples <= most_samples_inline && !transform.detects()) {
      run(slot, batch);
    } else {
      pool_.post([this, &slot, &batch] { run(slot, batch); });
    }
  }

  bool finished(std::size_t index) override { return slots_[index].finished; }
  [[nodiscard]] bool needs_polling() const override { return false; }

 private:
  struct Slot {
    std::vector<std::uint32_t> turns;
    std::atomic<bool> finished = false;
  };

  void run(Slot& slot, Batch& batch) {
    const TimePoint begin = Clock::now();
    for (std::size_t i = 0; i < batch.jobs.size(); ++i) {
      static_cast<CpuPlan*>(batch.plan)->run(*batch.jobs[i], slot.turns[i]);
    }
    batch.times.compute = {begin, Clock::now()};
    slot.finished = true;
    waker_.wake();
  }

  MemoryBudget& memory_;
  Waker& waker_;
  const unsigned workers_;
  std::vector<Slot> slots_;
  WorkerPool pool_;
};

}  // namespace
}  // namespace fftd::cpu

fftd::Backend* fftd::fftd_create_backend(const BackendContext& context) {
  return new cpu::CpuBackend(context);
}
