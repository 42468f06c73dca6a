#include "tests/unit/card/emulated_resident.hpp"

#include "tests/unit/card/emulated_card.hpp"
// It needs CUDA's names.
#include "stages/resident/gpu_kernel.cuh"
#include "stages/window/stage.hpp"

namespace fftd::test {
namespace {

template <class Real>
class EmulatedResident final : public Resident {
 public:
  EmulatedResident(const Attachment& stream, const std::shared_ptr<Doorbell>& rung, Emulation& emulation)
      : Resident(rung),
        emulation_(emulation),
        task_(*stream.branches.front().chain, stream.branches.front().plan->calibrations.front()),
        decoded_(task_.split.size),
        halfway_(task_.split.size) {
    const MirroredRing& rows = *stream.branches.front().rows.front();
    if (const auto* window = stream.branches.front().chain->find<stages::Window>()) {
      std::ranges::copy(window->weights(), std::back_inserter(weights_));
      task_.weights = weights_.data();
    }
    task_.samples = stream.samples.at(0);
    task_.sample_ring_bytes = stream.samples.capacity();
    task_.rows = rows.at(0);
    task_.row_ring_bytes = rows.capacity();
    task_.signals = signals.get();
    task_.doorbell = doorbell.get();
    task_.meeting = &meeting_;
    task_.decoded = decoded_.data();
    task_.halfway = halfway_.data();
  }

  void start(const Stay& stay) override {
    ++emulation_.launches;
    card_.launch(task_.split.blocks, task_.split.threads, task_.split.shared_bytes(),
                 [this, stay](std::byte* shared) {
                   stages::resident::ResidentThread<Real>(task_, stay, shared).run();
                 });
  }

  void check_health() override {
    if (emulation_.has_failed) throw Error(ErrorCode::backend_failed, "the card has fallen off the bus");
  }

  bool may_stay(TimePoint) override {
    EmulatedCard::nanoseconds += emulation_.nanoseconds_in_turn;
    if (!emulation_.has_failed) card_.step();
    emulation_.is_running = !card_.is_idle();
    return !emulation_.is_setting_up;
  }

 private:
  Emulation& emulation_;
  stages::resident::Task task_;
  stages::resident::Meeting meeting_{};
  std::vector<Real> weights_;
  std::vector<Bin<Real>> decoded_;
  std::vector<Bin<Real>> halfway_;
  EmulatedCard card_;
};

class EmulatedBackend final : public Backend {
 public:
  explicit EmulatedBackend(Emulation& emulation) : emulation_(emulation) {}

  [[nodiscard]] std::string_view name() const override { return "cpu"; }
  [[nodiscard]] std::string description() const override { return "emulated"; }
  [[nodiscard]] std::uint64_t host_bytes(const Recipe&) const override { return 0; }
  [[nodiscard]] Clock::duration frame_time(const Recipe&) const override { return short_batch(); }
  [[nodiscard]] Clock::duration short_batch() const override { return std::chrono::milliseconds(1); }
  std::shared_ptr<Plan> make_plan(const Recipe& recipe, PlanEffort) override {
    return std::make_shared<Plan>(recipe);
  }
  std::unique_ptr<StreamState> attach(const Attachment&) override { return std::make_unique<StreamState>(); }
  [[nodiscard]] std::size_t slots() const override { return 1; }
  void submit(std::size_t, Batch&) override { throw std::logic_error("a stream has got no resident"); }
  bool finished(std::size_t) override { return true; }
  [[nodiscard]] bool needs_polling() const override { return true; }

  [[nodiscard]] std::string obstacle_to_resident(const Chain&, std::size_t) const override { return {}; }
  std::unique_ptr<Resident> make_resident(const Attachment& stream, StreamState&,
                                          const std::shared_ptr<Doorbell>& doorbell) override {
    if (emulation_.is_full) throw Error(ErrorCode::overloaded, "the card is full");
    return visit_precision(stream.branches.front().chain->shape().precision,
                           [&]<class Real>(Real) -> std::unique_ptr<Resident> {
                             return std::make_unique<EmulatedResident<Real>>(stream, doorbell, emulation_);
                           });
  }

 private:
  Emulation& emulation_;
};

}  // namespace

std::unique_ptr<Backend> make_emulated_backend(Emulation& emulation) {
  return std::make_unique<EmulatedBackend>(emulation);
}

}  // namespace fftd::test
