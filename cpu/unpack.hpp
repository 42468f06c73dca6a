// Packed samples to a corrected, windowed frame, one channel after another.
#pragma once

#include <algorithm>
#include <memory>
#include <span>
#include <vector>

#include "cpu/vectorised.hpp"
#include "pipeline/stages/decode.hpp"
#include "pipeline/stages/front_end.hpp"

namespace fftd::cpu {

/// Any number of threads may use one at once.
template <class Real>
class Unpacker {
 public:
  Unpacker() = default;
  Unpacker(const Unpacker&) = delete;
  Unpacker& operator=(const Unpacker&) = delete;
  virtual ~Unpacker() = default;

  /// `weights` has one value for each component of a channel's frame. Returns whether any component was
  /// flawed.
  virtual bool unpack(const std::uint8_t* packed, const Real* weights, Real* frame) const = 0;
  /// The samples of any channel that have a flawed component.
  [[nodiscard]] virtual std::uint64_t count_flawed(std::span<const std::uint8_t> packed) const = 0;
};

template <class Real, class Encoded, bool BigEndian>
class TypedUnpacker final : public Unpacker<Real> {
 public:
  explicit TypedUnpacker(const Transform& transform)
      : transform_(transform),
        components_(transform.format.components()),
        values_(components_ * transform.size),
        sign_flip_(sign_flip_of(transform.format)) {}

  bool unpack(const std::uint8_t* packed, const Real* weights, Real* frame) const override {
    if (transform_.channels == 1 && unpacks_plainly(transform_)) return window(packed, weights, frame);
    bool flawed = false;
    for (std::size_t channel = 0; channel < transform_.channels; ++channel) {
      flawed |= unpack_channel(packed + channel * components_ * Encoded::kBytes, weights,
                               frame + channel * values_);
    }
    return flawed;
  }

  [[nodiscard]] std::uint64_t count_flawed(std::span<const std::uint8_t> packed) const override {
    const std::size_t last_component = (components_ - 1) * Encoded::kBytes;
    std::uint64_t count = 0;
    for (std::size_t at = 0; at < packed.size(); at += components_ * Encoded::kBytes) {
      count += read(&packed[at]).flawed || read(&packed[at + last_component]).flawed ? 1 : 0;
    }
    return count;
  }

 private:
  [[nodiscard]] FFTD_INLINE Decoded<Real> read(const std::uint8_t* bytes) const {
    return decode<Real, Encoded>(bytes, BigEndian, sign_flip_);
  }

  /// It reads twice, which the compiler merges: GCC vectorises no loop that keeps a Decoded in a const
  /// variable.
  FFTD_INLINE Real read_noting_flaws(const std::uint8_t* bytes, unsigned& flawed) const {
    flawed |= read(bytes).flawed ? 1U : 0U;
    return read(bytes).value;
  }

  FFTD_VECTORISED bool window(const std::uint8_t* __restrict packed, const Real* __restrict weights,
                              Real* __restrict frame) const {
    unsigned flawed = 0;
    for (std::size_t value = 0, end = values_; value < end; ++value) {
      frame[value] = read_noting_flaws(packed + value * Encoded::kBytes, flawed) * weights[value];
    }
    return flawed != 0;
  }

  /// One tap of a lone channel, whose even and odd values have a bias each.
  FFTD_VECTORISED bool add_tap(const std::uint8_t* __restrict packed, const Real* __restrict weights,
                               Bin<Real> bias, Real* __restrict frame) const {
    unsigned flawed = 0;
    for (std::size_t value = 0, end = values_; value < end; ++value) {
      const Real component = read_noting_flaws(packed + value * Encoded::kBytes, flawed);
      frame[value] += (component + (value % 2 == 0 ? bias.real : bias.imaginary)) * weights[value];
    }
    return flawed != 0;
  }

  bool add_interleaved_tap(const std::uint8_t* packed, const Real* weights, Bin<Real> bias,
                           Real* frame) const {
    unsigned flawed = 0;
    for (std::size_t first = 0; first < values_; first += components_, packed += transform_.sample_bytes()) {
      for (std::size_t part = 0; part < components_; ++part) {
        const Real component = read_noting_flaws(packed + part * Encoded::kBytes, flawed);
        frame[first + part] += (component + (part == 0 ? bias.real : bias.imaginary)) * weights[first + part];
      }
    }
    return flawed != 0;
  }

  Real bias_of(const std::uint8_t* first_component) const {
    if (!transform_.front_end.remove_dc) return static_cast<Real>(zero_bias(transform_));
    // A double would lose digits that double precision keeps.
    long double sum = 0;
    for (std::size_t at = 0; at < transform_.frame_bytes(); at += transform_.sample_bytes()) {
      sum += read(first_component + at).value;
    }
    return static_cast<Real>(-sum / transform_.frame_samples());
  }

  bool unpack_channel(const std::uint8_t* packed, const Real* weights, Real* frame) const {
    const Real first_bias = bias_of(packed);
    const Bin<Real> bias{first_bias, components_ == 2 ? bias_of(packed + Encoded::kBytes) : first_bias};
    std::fill_n(frame, values_, 0);
    bool flawed = false;
    for (std::uint32_t tap = 0; tap < transform_.taps; ++tap) {
      flawed |= transform_.channels == 1 ? add_tap(packed, weights, bias, frame)
                                         : add_interleaved_tap(packed, weights, bias, frame);
      packed += transform_.size * transform_.sample_bytes();
      weights += values_;
    }
    if (transform_.front_end.swap_iq) {
      for (std::size_t value = 0; value < values_; value += 2) std::swap(frame[value], frame[value + 1]);
    }
    return flawed;
  }

  const Transform transform_;
  const std::size_t components_;
  /// In one tap of one channel.
  const std::size_t values_;
  const std::uint32_t sign_flip_;
};

template <class Real>
std::unique_ptr<Unpacker<Real>> make_unpacker(const Transform& transform) {
  return visit_encoding(transform.format, [&]<class Encoded>(Encoded) -> std::unique_ptr<Unpacker<Real>> {
    if (transform.format.big_endian) return std::make_unique<TypedUnpacker<Real, Encoded, true>>(transform);
    return std::make_unique<TypedUnpacker<Real, Encoded, false>>(transform);
  });
}

}  // namespace fftd::cpu
