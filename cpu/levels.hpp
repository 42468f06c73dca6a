// The stages that read a row's linear levels: pooling and detection.
#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "pipeline/backend.hpp"
#include "pipeline/stages/detect.hpp"
#include "pipeline/stages/pool.hpp"

namespace fftd::cpu {

/// In place. Returns how many levels each channel has left.
inline std::uint32_t pool_levels(const Transform& transform, std::uint32_t count, double* levels) {
  if (transform.pool == 1) return count;
  const Pooling pooling{transform.pool, transform.detector};
  double* pooled = levels;
  for (std::uint32_t channel = 0; channel < transform.channels; ++channel, levels += count) {
    for (std::uint32_t group = 0; group < pooling.groups(count); ++group) {
      const std::uint32_t members = pooling.members(group, count);
      *pooled++ = pooling.level(pooling.total(levels + group * pooling.width, members, 1), members);
    }
  }
  return pooling.groups(count);
}

/// Adds the row's strongest peaks to the job's. `keys` is scratch.
inline void detect_peaks(const Transform& transform, const double* levels, std::uint32_t count,
                         std::uint32_t row, std::vector<std::uint64_t>& keys, Job& job) {
  const PeakFinder finder(transform.detection);
  keys.clear();
  for (std::uint32_t first = 0; first < transform.channels * count; first += count) {
    for (std::uint32_t place = 0; place < count; ++place) {
      if (!finder.is_peak(levels + first, count, place)) continue;
      keys.push_back(strength_key(levels[first + place], first + place));
    }
  }
  if (const std::size_t most = transform.detection.max_events; keys.size() > most) {
    std::ranges::nth_element(keys, keys.begin() + static_cast<std::ptrdiff_t>(most), std::greater());
    job.omitted_peaks += keys.size() - most;
    keys.resize(most);
  }
  for (const std::uint64_t key : keys) job.peaks.push_back(finder.measure(levels, count, row, index_in(key)));
}

template <class Real>
void write_levels(const RowRecipe& recipe, const double* levels, std::uint32_t count, Real* row) {
  for (std::uint32_t channel = 0; channel < recipe.channels; ++channel, levels += count, row += count) {
    for (std::uint32_t place = 0; place < count; ++place) {
      row[recipe.column_of(place)] = recipe.finished<Real>(levels[place]);
    }
  }
}

}  // namespace fftd::cpu
