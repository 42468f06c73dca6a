// How the FFT's bins become a row. A bin's rank counts from the lowest frequency.
#pragma once

#include <cmath>
#include <cstdint>

#include "pipeline/host_and_device.hpp"

namespace fftd {

/// In double, where no single-precision bin overflows.
template <class Real>
FFTD_INLINE double power_of(Bin<Real> bin) {
  const double real = bin.real;
  const double imaginary = bin.imaginary;
  return real * real + imaginary * imaginary;
}

/// The total of no frames.
FFTD_INLINE double empty_total(Detector detector) { return detector == Detector::min ? HUGE_VAL : 0; }

FFTD_INLINE double combine(Detector detector, double total, double power) {
  if (detector == Detector::mean) return total + power;
  return (detector == Detector::max) == (power > total) ? power : total;
}

/// The power of -300 dB.
constexpr double kLeastPower = 1e-30;

template <class Real>
FFTD_INLINE Real decibels(double power) {
  return power <= kLeastPower ? Real{-300} : 10 * std::log10(static_cast<Real>(power));
}

struct RowRecipe {
  explicit RowRecipe(const Transform& transform)
      : size(transform.size),
        bins(transform.bins()),
        channels(transform.channels),
        lowest_bin(transform.format.complex && transform.direction == Direction::forward ? (size + 1) / 2
                                                                                         : 0),
        first_column(transform.shifts() ? 0 : lowest_bin),
        one_sided(!transform.format.complex),
        db(transform.db),
        detector(transform.detector),
        average(transform.average) {}

  [[nodiscard]] FFTD_INLINE std::uint32_t bin_of(std::uint32_t rank) const {
    return wrapped(rank + lowest_bin);
  }

  /// Where a row holds the value that comes at `place` by frequency. An unshifted row has every bin.
  [[nodiscard]] FFTD_INLINE std::uint32_t column_of(std::uint32_t place) const {
    return wrapped(place + first_column);
  }

  /// What multiplies the total of a row's good frames. A row without any is NaN.
  [[nodiscard]] FFTD_INLINE double row_scale(double scale, std::uint64_t good_frames) const {
    if (good_frames == 0) return NAN;
    return detector == Detector::mean ? scale / static_cast<double>(good_frames) : scale;
  }

  /// Real input folds the negative frequencies in, which DC and Nyquist do not have.
  [[nodiscard]] FFTD_INLINE double folding(std::uint32_t bin) const {
    return one_sided && bin != 0 && 2 * bin != size ? 2 : 1;
  }

  /// Linear power as a row holds it.
  template <class Real>
  [[nodiscard]] FFTD_INLINE Real finished(double power) const {
    return db ? decibels<Real>(power) : static_cast<Real>(power);
  }

  /// The recipe of the row's levels, which later stages read: linear, and by frequency.
  [[nodiscard]] RowRecipe for_levels() const {
    RowRecipe levels = *this;
    levels.first_column = 0;
    levels.db = false;
    return levels;
  }

  [[nodiscard]] FFTD_INLINE std::uint32_t wrapped(std::uint32_t index) const {
    return index < bins ? index : index - bins;
  }

  std::uint32_t size;
  std::uint32_t bins;
  std::uint32_t channels;
  std::uint32_t lowest_bin;
  std::uint32_t first_column;
  bool one_sided;
  bool db;
  Detector detector;
  std::uint64_t average;
};

inline bool needs_levels(const Transform& transform) { return transform.pool > 1 || transform.detects(); }

}  // namespace fftd
