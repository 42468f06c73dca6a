// The arithmetic of one sample or one bin, written once for the host and the device.
#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "config/settings.hpp"

#ifdef __CUDACC__
#define FFTD_INLINE __host__ __device__ __forceinline__
#else
#define FFTD_INLINE [[gnu::always_inline]] inline
#endif

namespace fftd {

template <class Real>
struct alignas(2 * sizeof(Real)) Bin {
  Real real;
  Real imaginary;
};

/// A component's width and kind, as a type. Sign and byte order are left to run time.
template <int Bytes, bool Floating>
struct Encoding {
  static constexpr int kBytes = Bytes;
  static constexpr bool kFloating = Floating;
};

/// Calls `visitor` with the format's Encoding.
template <class Visitor>
auto visit_encoding(const SampleFormat& format, Visitor visitor) {
  if (format.kind == NumberKind::floating) {
    return format.component_bytes == 4 ? visitor(Encoding<4, true>{}) : visitor(Encoding<8, true>{});
  }
  switch (format.component_bytes) {
    case 1: return visitor(Encoding<1, false>{});
    case 2: return visitor(Encoding<2, false>{});
    case 3: return visitor(Encoding<3, false>{});
    default: return visitor(Encoding<4, false>{});
  }
}

/// Calls `visitor` with a float or a double.
template <class Visitor>
auto visit_precision(Precision precision, Visitor visitor) {
  return precision == Precision::float32 ? visitor(float{}) : visitor(double{});
}

/// A component's bits, with the most significant one at the top of the word.
template <int Bytes>
FFTD_INLINE auto load_bits(const std::uint8_t* bytes, bool big_endian) {
  using Word = std::conditional_t<Bytes == 8, std::uint64_t, std::uint32_t>;
  Word word = 0;
  if (big_endian) {
    for (int i = 0; i < Bytes; ++i) word |= Word{bytes[i]} << (8 * (sizeof word - 1 - i));
  } else if constexpr (Bytes == sizeof word) {
    std::memcpy(&word, __builtin_assume_aligned(bytes, Bytes), Bytes);
  } else {
    for (int i = 0; i < Bytes; ++i) word |= Word{bytes[i]} << (8 * (sizeof word - Bytes + i));
  }
  return word;
}

/// What turns an unsigned component into a signed one, by exclusive or.
constexpr std::uint32_t sign_flip_of(const SampleFormat& format) {
  return format.kind == NumberKind::unsigned_integer ? 0x8000'0000U : 0;
}

/// One component, with integers scaled to the range from -1 to 1.
template <class Real, class Encoded>
FFTD_INLINE Real decode(const std::uint8_t* bytes, bool big_endian, std::uint32_t sign_flip) {
  const auto bits = load_bits<Encoded::kBytes>(bytes, big_endian);
  if constexpr (Encoded::kFloating) {
    std::conditional_t<Encoded::kBytes == 4, float, double> value = 0;
    std::memcpy(&value, &bits, sizeof value);
    return static_cast<Real>(value);
  } else {
    return static_cast<Real>(static_cast<std::int32_t>(bits ^ sign_flip)) * static_cast<Real>(0x1p-31);
  }
}

/// Without a branch or a library call, so that loops over it vectorise.
template <class Real>
FFTD_INLINE bool is_finite(Real value) {
  return value * 0 == 0;
}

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

template <class Real>
FFTD_INLINE Real decibels(double power) {
  return power <= 1e-30 ? Real{-300} : 10 * std::log10(static_cast<Real>(power));
}

/// How the FFT's bins become a row.
struct RowRecipe {
  explicit RowRecipe(const Transform& transform)
      : size(transform.size),
        bins(transform.bins()),
        channels(transform.channels),
        rotation(transform.shifts() ? (size + 1) / 2 : 0),
        one_sided(!transform.format.complex),
        db(transform.db),
        detector(transform.detector),
        average(transform.average) {}

  /// The FFT's bin that lands in a row's `column`.
  [[nodiscard]] FFTD_INLINE std::uint32_t bin_at(std::uint32_t column) const {
    const std::uint32_t bin = column + rotation;
    return bin < bins ? bin : bin - bins;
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

  std::uint32_t size;
  std::uint32_t bins;
  std::uint32_t channels;
  std::uint32_t rotation;
  bool one_sided;
  bool db;
  Detector detector;
  std::uint64_t average;
};

/// A job's share of a stream's frames, and the rows that they fall in.
struct FrameSpan {
  /// None ends the open row, which happens at a break.
  std::uint32_t frames = 0;
  /// Rows that this job completes.
  std::uint32_t rows = 0;
  /// Frames that earlier jobs put in the first row.
  std::uint64_t carried = 0;

  /// This job's frames that come before `row`.
  [[nodiscard]] FFTD_INLINE std::uint32_t frames_before(std::uint32_t row, std::uint64_t average) const {
    const std::uint64_t before = row == 0 ? 0 : row * average - carried;
    return before < frames ? static_cast<std::uint32_t>(before) : frames;
  }

  /// The completed rows, and the one left open if there is one.
  [[nodiscard]] FFTD_INLINE std::uint32_t rows_touched(std::uint64_t average) const {
    return frames_before(rows, average) < frames ? rows + 1 : rows;
  }
};

}  // namespace fftd
