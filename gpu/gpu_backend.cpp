#include "gpu/card_rings.hpp"
#include "gpu/gpu_resident.hpp"
#include "gpu/lane_runner.hpp"

namespace fftd::gpu {
namespace {

/// The two lanes run on the card at the same time, and the one for short frames has priority.
class GpuBackend final : public Backend {
 public:
  explicit GpuBackend(const BackendContext& context)
      : device_(context.engine, context.gpu_memory, context.host_memory),
        card_rings_(
            static_cast<int>(device_.number()), context.gpu_memory, [this] { return device_.setting_up(); },
            device_.setup_stream()),
        host_memory_(context.host_memory),
        slots_(context.engine.buffers),
        lanes_{LaneRunner(device_, Lane::short_frames, slots_),
               LaneRunner(device_, Lane::long_frames, slots_)} {}

  ~GpuBackend() override { const auto selected = device_.setting_up(); }

  [[nodiscard]] std::string_view name() const override { return "gpu"; }
  [[nodiscard]] std::string description() const override { return device_.description(); }

  /// The window and the filter, for as long as planning takes.
  [[nodiscard]] std::uint64_t host_bytes(const Recipe& recipe) const override {
    const Framing& framing = recipe.framing();
    return framing.span_values(1) * (sizeof(double) + recipe.frame_shape().real_bytes()) +
           (framing.history + framing.lookahead) * 2 * sizeof(Bin<double>);
  }

  [[nodiscard]] Clock::duration frame_time(const Recipe& recipe) const override {
    constexpr double kOperationsInNanosecond = 1.2;  // on one multiprocessor
    constexpr double kNanosecondsInStep = 10;
    constexpr double kBytesInNanosecond = 45;
    const Framing& framing = recipe.framing();
    const Cost cost = recipe.cost();
    std::uint64_t row_bytes = 0;
    for (const auto& chain : recipe.chains) row_bytes += chain->widest_row_bytes() * framing.block_frames;
    const auto bus_bytes = static_cast<double>(std::max(framing.span_bytes(framing.block_frames), row_bytes));
    const double nanoseconds =
        std::max(cost.operations / kOperationsInNanosecond / device_.multiprocessors() +
                     cost.depth * kNanosecondsInStep,
                 bus_bytes / kBytesInNanosecond);
    return std::chrono::nanoseconds(1 + static_cast<std::int64_t>(nanoseconds));
  }

  [[nodiscard]] Clock::duration short_batch() const override { return std::chrono::microseconds(300); }

  std::shared_ptr<Plan> make_plan(const Recipe& recipe, PlanEffort) override {
    const MemoryBudget::Share planning = host_memory_.reserve(host_bytes(recipe));
    return std::make_shared<GpuPlan>(device_, recipe, slots_);
  }

  std::unique_ptr<StreamState> attach(const Attachment& stream) override {
    return std::make_unique<GpuStreamState>(device_, stream, slots_);
  }

  std::shared_ptr<std::byte> pin(std::span<std::byte> memory) override { return device_.pin(memory); }

  [[nodiscard]] std::string shareable_card() const override { return card_rings_.card(); }
  CardRing make_card_ring(const CardRingSize& size) override { return card_rings_.make(size); }

  [[nodiscard]] std::string obstacle_to_resident(const Chain& chain, std::size_t others) const override {
    return gpu::obstacle_to_resident(device_, chain, others);
  }
  std::unique_ptr<Resident> make_resident(const Attachment& stream, StreamState& state,
                                          const std::shared_ptr<Doorbell>& doorbell) override {
    return gpu::make_resident(device_, stream, static_cast<GpuStreamState&>(state), doorbell);
  }

  [[nodiscard]] std::size_t slots() const override { return slots_; }
  [[nodiscard]] bool needs_polling() const override { return true; }
  [[nodiscard]] bool shares_caches() const override { return false; }

  void submit(std::size_t slot, Batch& batch) override {
    lanes_.at(slot / slots_).submit(slot % slots_, batch);
  }
  bool finished(std::size_t slot) override { return lanes_.at(slot / slots_).finished(slot % slots_); }
  void offer(const Head& head) override { lanes_.at(static_cast<std::size_t>(head.lane)).upload_head(head); }
  void warm_up() override { lanes_.front().warm_up(); }
  void check_health() override { lanes_.front().check_health(); }

 private:
  Device device_;
  const CardRingMaker card_rings_;
  MemoryBudget& host_memory_;
  const std::size_t slots_;
  std::array<LaneRunner, kLanes> lanes_;
};

}  // namespace
}  // namespace fftd::gpu

fftd::Backend* fftd::fftd_create_backend(const BackendContext& context) {
  return new gpu::GpuBackend(context);
}
