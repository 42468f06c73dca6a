#pragma once

#include <array>
#include <vector>

#include "gpu/device.hpp"
#include "pipeline/backend.hpp"

namespace fftd::gpu {

enum class Phase : std::uint8_t { h2d, compute, d2h };

/// Times the phases of a few neighbouring batches now and then, whose overlap then shows. It leaves out a
/// lone batch, which would take a third longer. It belongs to the data thread.
class StageTimer {
 public:
  StageTimer(const Device& device, std::size_t slots);

  /// Whether the batch that goes into `slot` is timed. The other calls do nothing for one that is not.
  bool choose(std::size_t slot, const Batch& batch, TimePoint now);
  void begin(std::size_t slot, Phase phase, cudaStream_t cuda_stream);
  void end(std::size_t slot, Phase phase, cudaStream_t cuda_stream);
  /// False until the card has passed all the slot's events.
  bool collect(std::size_t slot, StageTimes& times);

 private:
  struct Span {
    CudaEvent begin = make_event(cudaEventDefault);
    CudaEvent end = make_event(cudaEventDefault);
    bool recorded = false;
  };
  struct Slot {
    std::array<Span, 3> phases;
    bool timed = false;
  };

  [[nodiscard]] std::optional<Interval> interval_of(const Span& span) const;

  std::vector<Slot> slots_;
  /// Recorded on an idle CUDA stream, so that it ties the card's clock to the host's.
  CudaStream idle_stream_;
  CudaEvent origin_ = make_event(cudaEventDefault);
  TimePoint origin_time_;
  unsigned left_in_burst_ = 0;
};

}  // namespace fftd::gpu
