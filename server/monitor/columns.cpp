#include "server/monitor/columns.hpp"

#include <algorithm>
#include <limits>

namespace fftd::server {
namespace {

constexpr std::uint32_t kMostColumns = 1024;

/// A back end may be overwriting the values. The caller finds out afterwards, and discards the outcome.
template <class Real, std::size_t Components>
[[gnu::no_sanitize("thread")]] Real highest_of(const Real* values, std::size_t count) {
  constexpr Real kLowest = -std::numeric_limits<Real>::infinity();
  // Independent lanes let the compiler use vector instructions without giving up the rule for NaN.
  constexpr std::size_t kLanes = 8;
  const auto raised = [](Real highest, Real real, Real imaginary) {
    const Real level = Components == 2 ? real * real + imaginary * imaginary : real;
    return level > highest ? level : highest;
  };
  Real highest = kLowest;
  if (count >= kLanes) {
    std::array<Real, kLanes> lanes{};
    lanes.fill(kLowest);
    for (; count >= kLanes; count -= kLanes, values += kLanes * Components) {
      for (std::size_t lane = 0; lane < kLanes; ++lane)
        lanes[lane] = raised(lanes[lane], values[lane * Components], values[(lane + 1) * Components - 1]);
    }
    for (const Real level : lanes) highest = std::max(highest, level);
  }
  for (; count > 0; --count, values += Components)
    highest = raised(highest, values[0], values[Components - 1]);
  return highest;
}

template <class Real, std::size_t Components>
void raise_from(const ResultInfo& info, const std::byte* bytes, const Columns& columns,
                std::span<double> levels) {
  const auto* values = reinterpret_cast<const Real*>(bytes);
  std::uint32_t index = (columns.first_bin + info.bins - (info.axis ? info.axis->roll : 0)) % info.bins;
  std::uint32_t left = columns.bins;
  for (double& level : levels) {
    // In two parts where the column straddles the end of a row that is not shifted.
    for (std::uint32_t wanted = std::min(columns.bins_in_column, left); wanted > 0;) {
      const std::uint32_t count = std::min(wanted, info.bins - index);
      level = std::max<double>(level, highest_of<Real, Components>(values + index * Components, count));
      index = index + count == info.bins ? 0 : index + count;
      wanted -= count;
      left -= count;
    }
  }
}

}  // namespace

Columns::Columns(const ResultInfo& info, const View& view) {
  const FrequencyAxis axis = info.axis.value_or(FrequencyAxis{.start = 0, .step = 1});
  const double edge = axis.start - axis.step / 2;
  const auto place_of = [&](double frequency) {
    return std::clamp<double>((frequency - edge) / axis.step, 0, info.bins);
  };
  first_bin = static_cast<std::uint32_t>(std::floor(place_of(view.low)));
  bins = static_cast<std::uint32_t>(std::ceil(place_of(view.high))) - first_bin;
  bins_in_column = std::max((bins + kMostColumns - 1) / kMostColumns, 1U);
  low = edge + first_bin * axis.step;
  high = low + bins * axis.step;
  step = bins_in_column * axis.step;
}

void raise_levels(const ResultInfo& info, const std::byte* values, const Columns& columns,
                  std::span<double> levels) {
  switch (info.dtype) {
    case DataType::complex64: return raise_from<float, 2>(info, values, columns, levels);
    case DataType::complex128: return raise_from<double, 2>(info, values, columns, levels);
    case DataType::float32: return raise_from<float, 1>(info, values, columns, levels);
    case DataType::float64: return raise_from<double, 1>(info, values, columns, levels);
  }
}

}  // namespace fftd::server
