#include "tests/unit/received.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>

namespace fftd::test {
namespace {

template <class Value>
std::vector<reference::Complex> widen(const std::byte* bytes, std::size_t count) {
  const auto* values = reinterpret_cast<const Value*>(bytes);
  return {values, values + count};
}

double error_bound(const ResultInfo& result) {
  const bool single = result.dtype == DataType::complex64 || result.dtype == DataType::float32;
  const double bound = single ? 1e-6 : 1e-14;
  // Squaring doubles an error. Rounding -100 dB to a float changes the power by another 1e-6.
  if (result.db) return 4 * bound;
  return result.output == Output::complex ? bound : 2 * bound;
}

std::string row_difference(const Received& result, std::size_t row, const reference::Row& expected) {
  if (const auto index = result.sample_index + row * result.row_step; index != expected.sample_index) {
    return fmt::format("starts at {} instead of {}", index, expected.sample_index);
  }
  if (result.averaged != expected.good_frames || result.nonfinite != expected.bad_frames * result.rows) {
    return fmt::format("has {} good and {} bad frames instead of {} and {}", result.averaged,
                       result.nonfinite / result.rows, expected.good_frames, expected.bad_frames);
  }
  for (std::size_t channel = 0; channel < result.channels; ++channel) {
    const auto bins = result.bins_of(row, channel);
    if (expected.good_frames == 0) {
      if (std::ranges::all_of(bins, [](auto bin) { return std::isnan(bin.real()); })) continue;
      return "has no good frame, but is not NaN";
    }
    if (result.channels != expected.channels.size() || bins.size() != expected.channels[channel].size()) {
      return "has the wrong shape";
    }
    const double error = reference::relative_error(bins, expected.channels[channel]);
    if (!(error < error_bound(result))) return fmt::format("is off by {:.3g} in channel {}", error, channel);
  }
  return "";
}

}  // namespace

std::vector<reference::Complex> Received::bins_of(std::size_t row, std::size_t channel) const {
  const std::byte* first = &bytes.at((row * channels + channel) * bins * bytes_of(dtype));
  if (dtype == DataType::complex64) return widen<std::complex<float>>(first, bins);
  if (dtype == DataType::complex128) return widen<std::complex<double>>(first, bins);
  auto power = dtype == DataType::float32 ? widen<float>(first, bins) : widen<double>(first, bins);
  if (db) {
    for (auto& bin : power) bin = std::pow(10.0L, bin.real() / 10);
  }
  return power;
}

std::string difference(std::span<const Received> results, std::span<const reference::Row> expected) {
  std::size_t rows = 0;
  for (const Received& result : results) rows += result.rows;
  if (rows != expected.size() || rows == 0) return fmt::format("{} rows came of {}", rows, expected.size());

  std::size_t next_row = 0;
  std::uint64_t next_seq = results.front().seq;
  for (const Received& result : results) {
    if (result.seq != next_seq++) return fmt::format("seq {} is out of turn", result.seq);
    for (std::size_t row = 0; row < result.rows; ++row, ++next_row) {
      if (const std::string flaw = row_difference(result, row, expected[next_row]); !flaw.empty()) {
        return fmt::format("row {} of {} (row {} of result {}) {}", next_row, rows, row, result.seq, flaw);
      }
    }
  }
  return "";
}

bool may_be_missing(std::string_view backend) {
  const char* required = std::getenv("FFTD_REQUIRE_GPU");
  return backend == "gpu" && (required == nullptr || std::string_view(required) != "1");
}

}  // namespace fftd::test
