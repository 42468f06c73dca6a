// Packed samples to a windowed frame, one channel after another.
#pragma once

#include <span>

#include "cpu/vectorised.hpp"
#include "pipeline/arithmetic.hpp"

namespace fftd::cpu {

/// `weights` has one value for each component of a channel's frame. Returns whether all were finite.
template <class Real>
using Unpacker = bool (*)(const Transform& transform, const std::uint8_t* packed, const Real* weights,
                          Real* frame);

template <class Real, class Encoded, bool BigEndian>
FFTD_VECTORISED bool unpack(const Transform& transform, const std::uint8_t* __restrict packed,
                            const Real* __restrict weights, Real* __restrict frame) {
  const std::size_t components = transform.format.components();
  const std::size_t channel_values = components * transform.size;
  const std::uint32_t sign_flip = sign_flip_of(transform.format);
  unsigned nonfinite = 0;
  const auto convert = [&](std::size_t source, std::size_t value) __attribute__((always_inline)) {
    const Real sample = decode<Real, Encoded>(packed + source * Encoded::kBytes, BigEndian, sign_flip);
    if constexpr (Encoded::kFloating) nonfinite |= is_finite(sample) ? 0U : 1U;
    return sample * weights[value];
  };

  if (transform.channels == 1) {
    for (std::size_t value = 0; value < channel_values; ++value) frame[value] = convert(value, value);
    return nonfinite == 0;
  }
  std::size_t source = 0;
  for (std::size_t first = 0; first < channel_values; first += components) {
    for (std::size_t channel = 0; channel < transform.channels; ++channel) {
      for (std::size_t value = first; value < first + components; ++value) {
        frame[channel * channel_values + value] = convert(source++, value);
      }
    }
  }
  return nonfinite == 0;
}

template <class Real>
Unpacker<Real> unpacker_for(const SampleFormat& format) {
  return visit_encoding(format, [&]<class Encoded>(Encoded) -> Unpacker<Real> {
    if (format.big_endian) return unpack<Real, Encoded, true>;
    return unpack<Real, Encoded, false>;
  });
}

}  // namespace fftd::cpu
