// The bins that `band` keeps.
#pragma once

#include "config/settings.hpp"

namespace fftd {

/// Bins by rank, which counts from the lowest frequency.
struct BinRange {
  std::uint32_t first = 0;
  std::uint32_t count = 0;
};

BinRange bins_in_band(const Settings& settings, double sample_rate, double center_frequency);

/// Throws BadSetting if the band holds no bin under the settings' own tuning.
void require_bins_in_band(const Settings& settings);

}  // namespace fftd
