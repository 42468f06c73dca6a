#include "pipeline/stream_layout.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace fftd {
namespace {

/// Room for hundreds of small items or a handful of large ones. That keeps a connection busy, and lets
/// the default number of 64K streams fit in the default memory.
std::uint64_t ring_for(std::uint64_t item_bytes, std::uint64_t usual_bytes) {
  const std::uint64_t least_items = item_bytes <= 32 * kMiB ? 3 : 1;
  return round_up_to_pages(
      std::max(least_items * item_bytes, std::clamp(256 * item_bytes, kMiB, usual_bytes)));
}

DataType data_type(const Transform& transform) {
  const bool single = transform.precision == Precision::float32;
  if (transform.output == Output::complex) return single ? DataType::complex64 : DataType::complex128;
  return single ? DataType::float32 : DataType::float64;
}

FrequencyAxis frequency_axis(const Transform& transform, const Tuning& tuning, BinRange band) {
  const double step = tuning.sample_rate / transform.size;
  const std::uint32_t negative_bins = transform.format.complex ? transform.size / 2 : 0;
  const double first_centre = band.first + (std::min(transform.pool, band.count) - 1) / 2.0;
  return {tuning.center_frequency + (first_centre - negative_bins) * step, step * transform.pool,
          transform.shifts() ? 0 : negative_bins};
}

}  // namespace

RingSizes copied_ring_sizes(const Transform& transform) {
  // The kernels count a frame's components in 32 bits.
  constexpr std::uint64_t kMostSamples = std::uint64_t{1} << 29U;
  const std::uint64_t samples = transform.frame_bytes() / transform.format.bytes();
  if (samples > kMostSamples) {
    throw Error(
        ErrorCode::too_large,
        fmt::format("a frame has {} samples over all channels; expected at most {}", samples, kMostSamples));
  }
  return {ring_for(transform.frame_bytes(), 3 * kMiB), ring_for(transform.widest_row_bytes(), 4 * kMiB)};
}

RingSizes in_place_ring_sizes(const Transform& transform, std::uint64_t max_block_bytes,
                              std::uint64_t least) {
  // Three batches in flight and one with the client, beside the frame that is still filling.
  const RingSizes copied = copied_ring_sizes(transform);
  const std::uint64_t usual = 4 * max_block_bytes;
  least = std::min(least, kGiB * kGiB);  // beyond any limit, and short of overflowing
  return {round_up_to_pages(std::max({least, usual + transform.frame_bytes(), copied.sample_bytes})),
          transform.rows ? round_up_to_pages(std::max({least, usual, copied.row_bytes})) : copied.row_bytes};
}

double output_scale(const Plan& plan, const Tuning& tuning, double gain_db) {
  const double gain = gain_db == 0 ? 1 : std::pow(10, gain_db / 20);
  switch (plan.transform.output) {
    case Output::power: return gain * gain / (plan.window.sum * plan.window.sum);
    case Output::psd: return gain * gain / (tuning.sample_rate * plan.window.sum_of_squares);
    default: return plan.transform.direction == Direction::inverse ? gain / plan.transform.size : gain;
  }
}

ResultInfo describe_rows(const Transform& transform, const Tuning& tuning, BinRange band) {
  ResultInfo info{.sample_rate = tuning.sample_rate,
                  .output = transform.output,
                  .db = transform.db,
                  .dtype = data_type(transform),
                  .channels = transform.channels,
                  .bins = transform.row_bins(band.count)};
  if (transform.direction == Direction::forward) info.axis = frequency_axis(transform, tuning, band);
  return info;
}

}  // namespace fftd
