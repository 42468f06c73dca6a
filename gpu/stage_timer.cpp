#include "gpu/stage_timer.hpp"

#include <algorithm>

namespace fftd::gpu {
namespace {

constexpr auto kBetweenBursts = std::chrono::milliseconds(250);
constexpr unsigned kBurstBatches = 8;

}  // namespace

StageTimer::StageTimer(const Device& device, std::size_t slots)
    : slots_(slots), idle_stream_(device.make_stream(Lane::short_frames)) {}

bool StageTimer::choose(std::size_t slot, const Batch& batch, TimePoint now) {
  if (batch.alone) {
    left_in_burst_ = 0;
    return false;
  }
  if (now - origin_time_ >= kBetweenBursts && std::ranges::none_of(slots_, &Slot::timed)) {
    record(origin_, idle_stream_.get());
    origin_time_ = now;
    left_in_burst_ = kBurstBatches;
  }
  if (left_in_burst_ == 0) return false;
  --left_in_burst_;
  for (Span& span : slots_[slot].phases) span.recorded = false;
  return slots_[slot].timed = true;
}

void StageTimer::begin(std::size_t slot, Phase phase, cudaStream_t cuda_stream) {
  if (slots_[slot].timed) record(slots_[slot].phases.at(static_cast<std::size_t>(phase)).begin, cuda_stream);
}

void StageTimer::end(std::size_t slot, Phase phase, cudaStream_t cuda_stream) {
  if (!slots_[slot].timed) return;
  Span& span = slots_[slot].phases.at(static_cast<std::size_t>(phase));
  record(span.end, cuda_stream);
  span.recorded = true;
}

bool StageTimer::collect(std::size_t slot, StageTimes& times) {
  if (!slots_[slot].timed) return true;
  const auto& phases = slots_[slot].phases;
  const auto pending = [](const Span& span) { return span.recorded && !has_happened(span.end); };
  if (!has_happened(origin_) || std::ranges::any_of(phases, pending)) return false;
  times = {interval_of(phases[0]), interval_of(phases[1]), interval_of(phases[2])};
  slots_[slot].timed = false;
  return true;
}

std::optional<Interval> StageTimer::interval_of(const Span& span) const {
  if (!span.recorded) return std::nullopt;
  return Interval{origin_time_ + time_between(origin_, span.begin),
                  origin_time_ + time_between(origin_, span.end)};
}

}  // namespace fftd::gpu
