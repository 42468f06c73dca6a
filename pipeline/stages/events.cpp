#include "pipeline/stages/events.hpp"

#include <algorithm>
#include <complex>
#include <numbers>

#include "pipeline/stages/window.hpp"
#include "pipeline/stream_clocks.hpp"

namespace fftd {
namespace {

constexpr int kStepsInHalfABin = 64;

double amplitude_at(const std::vector<double>& weights, std::uint32_t size, double offset_bins) {
  const std::complex<double> turn = std::polar(1.0, 2 * std::numbers::pi * offset_bins / size);
  std::complex<double> sum = 0;
  for (const double weight : weights) sum = sum * turn + weight;
  return std::abs(sum);
}

}  // namespace

EventEstimator::EventEstimator(const Transform& transform) {
  if (transform.pool > 1) return;
  // In units of bins, a longer window of the same shape has the same response.
  Transform model = transform;
  model.size = std::min(transform.size, std::max(4096 / transform.taps, 32U));
  const std::vector<double> weights = frame_weights(model);
  const double centred = amplitude_at(weights, model.size, 0);

  // From the bin's edge inwards, for as long as the neighbour is on the main lobe.
  for (int step = kStepsInHalfABin; step >= 0; --step) {
    const double offset = 0.5 * step / kStepsInHalfABin;
    const double peak = amplitude_at(weights, model.size, offset);
    const Response response{offset, amplitude_at(weights, model.size, 1 - offset) / peak,
                            20 * std::log10(centred / peak)};
    const double previous_ratio = responses_.empty() ? HUGE_VAL : responses_.back().neighbour_ratio;
    if (!(response.neighbour_ratio < previous_ratio) || !std::isfinite(response.loss_db)) break;
    responses_.push_back(response);
  }
  std::ranges::reverse(responses_);
}

EventEstimator::Response EventEstimator::response_for(double neighbour_ratio) const {
  const auto above = std::ranges::upper_bound(responses_, neighbour_ratio, {}, &Response::neighbour_ratio);
  if (above == responses_.begin()) return {};
  const Response& below = *std::prev(above);
  if (above == responses_.end()) return below;
  const double share =
      (neighbour_ratio - below.neighbour_ratio) / (above->neighbour_ratio - below.neighbour_ratio);
  return {std::lerp(below.offset_bins, above->offset_bins, share), neighbour_ratio,
          std::lerp(below.loss_db, above->loss_db, share)};
}

Event EventEstimator::describe(const Peak& peak, const ResultInfo& info, std::uint32_t row) const {
  const double neighbour = std::max(peak.below, peak.above) - peak.floor;
  const Response response =
      response_for(neighbour > 0 ? std::sqrt(neighbour / (peak.power - peak.floor)) : 0);
  const double place = peak.place + (peak.above > peak.below ? response.offset_bins : -response.offset_bins);
  const double level_db = decibels<double>(peak.power) + response.loss_db;
  const FrequencyAxis axis = info.axis.value_or(FrequencyAxis{});
  return {.sample_index = info.sample_index + row * info.row_step,
          .time_ns = time_after(info.time_ns, row * info.row_step, info.sample_rate),
          .channel = peak.channel,
          .frequency = axis.start + place * axis.step,
          .level_db = level_db,
          .snr_db = level_db - decibels<double>(std::min(peak.floor, peak.power))};
}

}  // namespace fftd
