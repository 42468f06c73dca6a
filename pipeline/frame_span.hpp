#pragma once

#include <cstdint>

#include "pipeline/host_and_device.hpp"

namespace fftd {

/// A job's share of a stream's frames, and the rows that they fall in.
struct FrameSpan {
  /// None ends the open row, which happens at a break.
  std::uint32_t frames = 0;
  /// Rows that this job completes.
  std::uint32_t rows = 0;
  /// Frames that earlier jobs put in the first row.
  std::uint64_t carried = 0;
  /// Samples at the start of the first frame that an earlier frame held too.
  std::uint32_t repeated_samples = 0;

  /// This job's frames that come before `row`.
  [[nodiscard]] FFTD_INLINE std::uint32_t frames_before(std::uint32_t row, std::uint64_t average) const {
    const std::uint64_t before = row == 0 ? 0 : row * average - carried;
    return before < frames ? static_cast<std::uint32_t>(before) : frames;
  }

  /// The completed rows, and the one left open if there is one.
  [[nodiscard]] FFTD_INLINE std::uint32_t rows_touched(std::uint64_t average) const {
    return frames_before(rows, average) < frames ? rows + 1 : rows;
  }

  /// The first sample of `frame` that no earlier frame held.
  [[nodiscard]] FFTD_INLINE std::uint32_t first_new_sample(std::uint32_t frame, std::uint64_t frame_samples,
                                                           std::uint64_t hop) const {
    if (frame == 0) return repeated_samples;
    return hop < frame_samples ? static_cast<std::uint32_t>(frame_samples - hop) : 0;
  }
};

}  // namespace fftd
