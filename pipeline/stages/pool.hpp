// Neighbouring levels to one.
#pragma once

#include "pipeline/stages/rows.hpp"

namespace fftd {

struct Pooling {
  [[nodiscard]] FFTD_INLINE std::uint32_t groups(std::uint32_t levels) const {
    return (levels + width - 1) / width;
  }

  /// The last group may be short.
  [[nodiscard]] FFTD_INLINE std::uint32_t members(std::uint32_t group, std::uint32_t levels) const {
    const std::uint32_t rest = levels - group * width;
    return rest < width ? rest : width;
  }

  /// Of every `stride`th level. It starts from the first, so that a row of NaN stays one.
  [[nodiscard]] FFTD_INLINE double total(const double* levels, std::uint32_t count,
                                         std::uint32_t stride) const {
    double total = levels[0];
    for (std::uint32_t i = stride; i < count; i += stride) total = combine(detector, total, levels[i]);
    return total;
  }

  [[nodiscard]] FFTD_INLINE double level(double total, std::uint32_t members) const {
    return detector == Detector::mean ? total / members : total;
  }

  std::uint32_t width;
  Detector detector;
};

}  // namespace fftd
