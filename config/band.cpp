#include "config/band.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace fftd {
namespace {

double negative_bins(const Transform& transform) {
  return transform.format.complex ? std::floor(transform.size / 2.0) : 0;
}

}  // namespace

BinRange bins_in_band(const Settings& settings, double sample_rate, double center_frequency) {
  const Transform& transform = settings.transform;
  if (!settings.band) return {0, transform.bins()};
  const double step = sample_rate / transform.size;
  const auto rank_of = [&](double hz) { return (hz - center_frequency) / step + negative_bins(transform); };
  // An edge that was computed as a bin's centre keeps that bin, however it was rounded.
  const double slack = std::min(1e-8 + 4e-16 * std::abs(center_frequency) / step, 0.01);
  const double first = std::max(std::ceil(rank_of(settings.band->low) - slack), 0.0);
  const double last = std::min(std::floor(rank_of(settings.band->high) + slack), transform.bins() - 1.0);
  if (first > last) return {};
  return {static_cast<std::uint32_t>(first), static_cast<std::uint32_t>(last - first + 1)};
}

void require_bins_in_band(const Settings& settings) {
  if (bins_in_band(settings, settings.sample_rate, settings.center_frequency).count > 0) return;
  const double step = settings.sample_rate / settings.transform.size;
  const double lowest = settings.center_frequency - negative_bins(settings.transform) * step;
  throw BadSetting(
      "band",
      fmt::format("band is {}, which holds no bin; they lie from {} to {} Hz, {} Hz apart",
                  to_text(*settings.band), lowest, lowest + (settings.transform.bins() - 1) * step, step));
}

}  // namespace fftd
