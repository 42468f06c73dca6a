#include <algorithm>
#include <atomic>
#include <deque>

#include "gpu/gpu_plan.hpp"
#include "gpu/gpu_stream_state.hpp"
#include "gpu/stage_timer.hpp"

namespace fftd::gpu {
namespace {

// Up to these sizes, kernels read and write the host's rings themselves. That spares a job the start of two
// copies, but keeps the bus one-way meanwhile, which matters only when other batches are waiting for it.
constexpr std::uint64_t kMostMappedAlone = kMiB;
constexpr std::uint64_t kMostMappedUnderLoad = 128 * kKiB;

/// A failed batch never posts its sequence, so the driver is asked about one that is this late.
constexpr auto kSuspiciouslyLate = std::chrono::milliseconds(2);
/// The card has hung if it finishes nothing in this time, and a microsecond for each sample that it holds.
constexpr auto kHung = std::chrono::seconds(10);

GpuStreamState& state_of(const Job& job) { return static_cast<GpuStreamState&>(*job.stream); }

std::uint64_t samples_of(const Batch& batch) {
  const Transform& transform = batch.plan->transform;
  return std::uint64_t{std::max(batch.frames, 1U)} * transform.size * transform.channels;
}

/// Three CUDA streams by role, joined by events, so that one slot uploads while a second computes and a third
/// downloads. A single compute stream keeps running averages in order, and lets plans share scratch.
class GpuBackend final : public Backend {
 public:
  explicit GpuBackend(const BackendContext& context)
      : device_(context.engine, context.gpu_memory),
        host_memory_(context.host_memory),
        timer_(device_, context.engine.buffers) {
    for (std::uint32_t slot = 0; slot < context.engine.buffers; ++slot) slots_.emplace_back(device_);
  }

  ~GpuBackend() override { const auto selected = device_.setting_up(); }

  [[nodiscard]] std::string_view name() const override { return "gpu"; }
  [[nodiscard]] std::string description() const override { return device_.description(); }

  /// The window, for as long as planning takes.
  [[nodiscard]] std::uint64_t host_bytes(const Transform& transform) const override {
    return transform.frame_samples() * (sizeof(double) + transform.real_bytes());
  }

  std::shared_ptr<Plan> make_plan(const Transform& transform, PlanEffort) override {
    const MemoryBudget::Share planning = host_memory_.reserve(host_bytes(transform));
    const WindowTable window = make_window(transform);
    const auto lock = device_.setting_up();
    return std::make_shared<GpuPlan>(device_, transform, window, slots());
  }

  std::unique_ptr<StreamState> attach(const Plan& plan, const MirroredRing& samples,
                                      const MirroredRing& rows) override {
    return std::make_unique<GpuStreamState>(device_, static_cast<const GpuPlan&>(plan), samples, rows,
                                            slots());
  }

  [[nodiscard]] std::size_t slots() const override { return slots_.size(); }
  [[nodiscard]] bool needs_polling() const override { return true; }
  [[nodiscard]] bool shares_caches() const override { return false; }

  void submit(std::size_t index, Batch& batch) override {
    device_.select();
    Slot& slot = slots_[index];
    slot.batch = &batch;
    slot.submitted = Clock::now();
    samples_in_flight_ += samples_of(batch);
    std::uint64_t most_mapped = batch.alone ? kMostMappedAlone : kMostMappedUnderLoad;
    if (timer_.choose(index, batch, slot.submitted)) most_mapped = 0;

    fill_table(slot);
    upload(index, batch.plan->transform.front_end.remove_dc ? 0 : most_mapped);
    place_rows(index, most_mapped);
    timer_.begin(index, Stage::compute, compute_.get());
    plan_of(slot).launch(slot.table, compute_.get());
    timer_.end(index, Stage::compute, compute_.get());
    if (!slot.downloads.empty()) download(index);
  }

  bool finished(std::size_t index) override {
    Slot& slot = slots_[index];
    if (std::atomic_ref(slot.mailbox.sequence).load(std::memory_order_acquire) == slot.table.sequence &&
        (slot.downloads.empty() || has_happened(slot.downloaded)) &&
        timer_.collect(index, slot.batch->times)) {
      read_mailbox(slot);
      samples_in_flight_ -= samples_of(*slot.batch);
      last_finished_ = Clock::now();
      return true;
    }
    const Clock::duration waited = Clock::now() - std::max(slot.submitted, last_finished_);
    if (waited < kSuspiciouslyLate) return false;
    check_health();
    if (waited > kHung + std::chrono::microseconds(samples_in_flight_)) {
      throw Error(ErrorCode::backend_failed, "the card has not finished a batch in over 10 s");
    }
    return false;
  }

  void check_health() override {
    device_.select();
    const CUresult status = cuStreamQuery(compute_.get());
    if (status != CUDA_ERROR_NOT_READY) check(status, "compute on the card");
  }

 private:
  struct Download {
    std::byte* target;
    const std::byte* source;
    std::uint64_t bytes;
  };

  struct Slot {
    explicit Slot(Device& device) : pinned_mailbox(device.pin(mailbox_memory.bytes())) {}

    const Mapping mailbox_memory{make_sealed_file(sizeof(Mailbox))};
    Mailbox& mailbox = *reinterpret_cast<Mailbox*>(mailbox_memory.bytes().data());
    const PinnedMemory pinned_mailbox;
    const CudaEvent uploaded = make_event(cudaEventDisableTiming);
    const CudaEvent computed = make_event(cudaEventDisableTiming);
    const CudaEvent downloaded = make_event(cudaEventDisableTiming);
    Batch* batch = nullptr;
    JobTable table{};
    std::vector<Download> downloads;
    TimePoint submitted;
  };

  static const GpuPlan& plan_of(const Slot& slot) { return static_cast<const GpuPlan&>(*slot.batch->plan); }

  static void hand_on(const CudaEvent& event, const CudaStream& from, const CudaStream& to) {
    record(event, from.get());
    check(cudaStreamWaitEvent(to.get(), event.get()), "order the stages");
  }

  void fill_table(Slot& slot) {
    JobTable& table = slot.table;
    table.sequence = ++sequence_;
    table.mailbox = as<Mailbox>(slot.pinned_mailbox);
    table.count = table.frames = table.rows = table.widest_band = 0;
    for (const Job* job : slot.batch->jobs) {
      table.jobs[table.count++] = {.carry = state_of(*job).carry_for(job->span),
                                   .scale = job->scale,
                                   .span = job->span,
                                   .band = job->band,
                                   .first_frame = table.frames,
                                   .first_row = table.rows};
      table.frames += job->span.frames;
      table.rows += job->span.rows_touched(plan_of(slot).transform.average);
      table.widest_band = std::max(table.widest_band, job->band.count);
    }
  }

  void upload(std::size_t index, std::uint64_t most_mapped) {
    Slot& slot = slots_[index];
    bool copying = false;
    for (std::uint32_t i = 0; i < slot.table.count; ++i) {
      const Job& job = *slot.batch->jobs[i];
      if (job.span.frames * plan_of(slot).transform.frame_bytes() <= most_mapped) {
        slot.table.jobs[i].input = state_of(job).mapped_input(job);
        continue;
      }
      if (!std::exchange(copying, true)) timer_.begin(index, Stage::h2d, upload_.get());
      slot.table.jobs[i].input = state_of(job).upload(job, upload_.get());
    }
    if (!copying) return;
    timer_.end(index, Stage::h2d, upload_.get());
    hand_on(slot.uploaded, upload_, compute_);
  }

  void place_rows(std::size_t index, std::uint64_t most_mapped) {
    Slot& slot = slots_[index];
    slot.downloads.clear();
    std::byte* staged = plan_of(slot).staging(index);
    for (std::uint32_t i = 0; i < slot.table.count; ++i) {
      const Job& job = *slot.batch->jobs[i];
      const std::uint64_t bytes = job.span.rows * plan_of(slot).transform.row_bytes(job.band.count);
      if (bytes <= most_mapped) {
        slot.table.jobs[i].output = state_of(job).mapped_output(job);
        continue;
      }
      slot.table.jobs[i].output = staged;
      slot.downloads.push_back({job.output, staged, bytes});
      staged += bytes;
    }
  }

  void download(std::size_t index) {
    const Slot& slot = slots_[index];
    hand_on(slot.computed, compute_, download_);
    timer_.begin(index, Stage::d2h, download_.get());
    for (const Download& rows : slot.downloads) {
      check(cudaMemcpyAsync(rows.target, rows.source, rows.bytes, cudaMemcpyDeviceToHost, download_.get()),
            "download rows");
    }
    timer_.end(index, Stage::d2h, download_.get());
    record(slot.downloaded, download_.get());
  }

  static void read_mailbox(const Slot& slot) {
    const Transform& transform = plan_of(slot).transform;
    Mailbox& mailbox = slot.mailbox;
    for (std::uint32_t i = 0; i < slot.table.count; ++i) {
      Job& job = *slot.batch->jobs[i];
      const std::uint32_t first_row = slot.table.jobs[i].first_row;
      const std::uint32_t end_row = first_row + job.span.rows;
      job.clipped = std::exchange(mailbox.clipped[i], 0);
      if (transform.format.kind == NumberKind::floating) {
        job.good_frames.assign(mailbox.good_frames + first_row, mailbox.good_frames + end_row);
      }
      if (!transform.detects()) continue;
      for (std::uint32_t row = first_row; row < end_row; ++row) {
        const Peak* peaks = &mailbox.peaks[std::size_t{row} * transform.detection.max_events];
        const std::uint32_t kept = std::min(mailbox.peaks_found[row], transform.detection.max_events);
        job.peaks.insert(job.peaks.end(), peaks, peaks + kept);
        job.omitted_peaks += mailbox.peaks_found[row] - kept;
      }
      std::ranges::sort(job.peaks, std::less());
    }
  }

  Device device_;
  MemoryBudget& host_memory_;
  const CudaStream upload_ = device_.make_stream();
  const CudaStream compute_ = device_.make_stream();
  const CudaStream download_ = device_.make_stream();
  StageTimer timer_;
  std::deque<Slot> slots_;
  std::uint64_t sequence_ = 0;
  std::uint64_t samples_in_flight_ = 0;
  TimePoint last_finished_;
};

}  // namespace
}  // namespace fftd::gpu

fftd::Backend* fftd::fftd_create_backend(const BackendContext& context) {
  return new gpu::GpuBackend(context);
}
