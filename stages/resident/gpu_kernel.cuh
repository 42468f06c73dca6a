// One thread of the resident kernel. It does the work of `frames`, `window`, `fft`, `bins` or `power`, and
// `rows`.
#pragma once

#include "stages/power/stage.hpp"
#include "stages/resident/gpu_fft.cuh"
#include "stages/resident/gpu_protocol.cuh"

namespace fftd::stages::resident {

template <class Real>
class ResidentThread {
 public:
  /// `shared` has the split's `shared_bytes`.
  __device__ __forceinline__ ResidentThread(const Task& task, const Stay& stay, std::byte* shared)
      : task_(task),
        split_(task.split),
        stay_(stay),
        shared_(shared),
        in_column_{split_.height / kValuesInThread, threadIdx.x % split_.columns_in_block(),
                   threadIdx.x / split_.columns_in_block()},
        column_(blockIdx.x * split_.columns_in_block() + in_column_.line) {
    for (unsigned root = threadIdx.x; root < kLongestLine; root += split_.threads)
      roots()[root] = root_of(root, kLongestLine);
    const auto* weights = static_cast<const Real*>(task.weights);
#pragma unroll
    for (unsigned slot = 0; slot < kValuesInThread; ++slot) {
      weights_[slot] = weights != nullptr ? weights[sample_in(slot)] : 1;
      twiddles_[slot] = root_of(column_ * in_column_.bin_in(slot), split_.size);
    }
  }

  __device__ __forceinline__ void run() {
    Listener listener(task_, stay_);
    Barrier barrier(task_);
    const std::uint64_t done = peek(task_.meeting->next_frame);
    std::uint64_t frame = done > stay_.course.first_frame ? done : stay_.course.first_frame;
    for (;; ++frame) {
      // A division is best done while there is nothing else to do.
      std::byte* row = task_.rows + stay_.course.output_of(frame) % task_.row_ring_bytes;
      if (!load(frame, listener)) break;
      Values<Real> values;
      unpack(frame, values);
      transform_columns(frame, values);
      barrier.pass();
      transform_lines_into(row, frame, values);
      report_if_last(task_, frame);
    }
    end_stay(task_, stay_, frame);
  }

 private:
  __device__ static Bin<Real> root_of(unsigned power, unsigned order) {
    double sine = 0;
    double cosine = 0;
    sincospi(-2.0 * power / order, &sine, &cosine);
    return {static_cast<Real>(cosine), static_cast<Real>(sine)};
  }

  [[nodiscard]] __device__ Bin<Real>* roots() const {
    return reinterpret_cast<Bin<Real>*>(shared_ + Split::roots_at());
  }
  [[nodiscard]] __device__ Bin<Real>* exchange() const {
    return reinterpret_cast<Bin<Real>*>(shared_ + split_.exchange_at());
  }
  [[nodiscard]] __device__ Bin<Real>* halfway(std::uint64_t frame) const {
    return static_cast<Bin<Real>*>(task_.halfway) + frame % 2 * split_.size;
  }
  [[nodiscard]] __device__ unsigned sample_in(unsigned slot) const {
    return in_column_.input_in(slot) * split_.width + column_;
  }

  /// Brings the block's columns into shared memory, as their lines come. False if the kernel must leave.
  __device__ __forceinline__ bool load(std::uint64_t frame, Listener& listener) const {
    const std::uint64_t offset = stay_.course.input_of(frame) % task_.sample_ring_bytes;
    auto& command = *reinterpret_cast<std::uint32_t*>(shared_);
    for (std::uint32_t loaded = 0; loaded < split_.height;) {
      if (threadIdx.x == 0) command = listener.wait_for_lines(frame, loaded);
      __syncthreads();
      const std::uint32_t lines = command;
      if (lines == Listener::kLeave) return false;
      load_lines(offset, loaded, lines);
      loaded = lines;
      __syncthreads();
    }
    return true;
  }

  __device__ __forceinline__ void load_lines(std::uint64_t offset, std::uint32_t first,
                                             std::uint32_t end) const {
    // A thread starts this many loads before it waits for any.
    constexpr unsigned kAtOnce = 8;
    const std::uint32_t strip_loads = split_.strip_bytes() / kLoadBytes;
    const std::uint32_t needed = strip_loads - (offset % kLoadBytes == 0 ? 1 : 0);
    const std::uint32_t line_loads = split_.width * split_.sample_bytes / kLoadBytes;
    const uint4* source =
        reinterpret_cast<const uint4*>(task_.samples) + offset / kLoadBytes + blockIdx.x * (strip_loads - 1);
    auto* target = reinterpret_cast<uint4*>(shared_ + split_.packed_at());
    for (std::uint32_t base = first * needed + threadIdx.x; base < end * needed;
         base += kAtOnce * split_.threads) {
      uint4 loaded[kAtOnce] = {};
#pragma unroll
      for (unsigned turn = 0; turn < kAtOnce; ++turn) {
        const std::uint32_t at = base + turn * split_.threads;
        if (at < end * needed) loaded[turn] = __ldcv(source + at / needed * line_loads + at % needed);
      }
#pragma unroll
      for (unsigned turn = 0; turn < kAtOnce; ++turn) {
        const std::uint32_t at = base + turn * split_.threads;
        if (at < end * needed) target[at / needed * strip_loads + at % needed] = loaded[turn];
      }
    }
  }

  __device__ __forceinline__ void unpack(std::uint64_t frame, Values<Real>& values) const {
    if (task_.is_floating) {
      return task_.component_bits == 32 ? unpack_as<Encoding<32, true>>(frame, values)
                                        : unpack_as<Encoding<64, true>>(frame, values);
    }
    switch (task_.component_bits) {
      case 4: return unpack_as<Encoding<4, false>>(frame, values);
      case 8: return unpack_as<Encoding<8, false>>(frame, values);
      case 12: return unpack_as<Encoding<12, false>>(frame, values);
      case 16: return unpack_as<Encoding<16, false>>(frame, values);
      case 24: return unpack_as<Encoding<24, false>>(frame, values);
      default: return unpack_as<Encoding<32, false>>(frame, values);
    }
  }

  template <class Encoded>
  __device__ __forceinline__ void unpack_as(std::uint64_t frame, Values<Real>& values) const {
    const std::uint32_t flawed_slots = Encoded::kBits > 12 && task_.big_endian
                                           ? decode_column<Encoded, true>(frame, values)
                                           : decode_column<Encoded, false>(frame, values);
    if (flawed_slots == 0) return;
    const std::uint32_t first_new = task_.is_floating ? 0 : stay_.course.repeated_in(frame);
    std::uint32_t flaws = 0;
#pragma unroll 1
    for (unsigned slot = 0; slot < kValuesInThread; ++slot)
      flaws += sample_in(slot) >= first_new ? flawed_slots >> slot & 1U : 0;
    atomicAdd(&(Encoded::kFloating ? task_.meeting->spoiled : task_.meeting->clipped)[frame % 2], flaws);
  }

  /// Returns a bit for each slot whose sample is flawed. It has no branch, so that its loads overlap.
  template <class Encoded, bool kBigEndian>
  __device__ __forceinline__ std::uint32_t decode_column(std::uint64_t frame, Values<Real>& values) const {
    const auto* bytes = reinterpret_cast<const std::uint8_t*>(shared_) + split_.packed_at() +
                        stay_.course.input_of(frame) % kLoadBytes + in_column_.line * split_.sample_bytes +
                        in_column_.rank * split_.strip_bytes();
    const unsigned real_at = task_.swap_iq ? 1 : 0;
    const unsigned imaginary_at = task_.is_complex ? 1 - real_at : 0;
    const auto bias = static_cast<Real>(task_.bias);
    std::uint32_t flawed_slots = 0;
#pragma unroll
    for (unsigned slot = 0; slot < kValuesInThread; ++slot, bytes += in_column_.team * split_.strip_bytes()) {
      const auto real = decode<Real, Encoded>(bytes, real_at, kBigEndian, task_.sign_flip);
      const auto imaginary = decode<Real, Encoded>(bytes, imaginary_at, kBigEndian, task_.sign_flip);
      flawed_slots |= real.flawed || imaginary.flawed ? 1U << slot : 0;
      values[slot] = {(real.value + bias) * weights_[slot],
                      task_.is_complex ? (imaginary.value + bias) * weights_[slot] : 0};
    }
    return flawed_slots;
  }

  __device__ __forceinline__ void transform_columns(std::uint64_t frame, Values<Real>& values) const {
    transform_lines(values, in_column_, in_column_, roots(), exchange());
#pragma unroll
    for (unsigned slot = 0; slot < kValuesInThread; ++slot)
      halfway(frame)[in_column_.bin_in(slot) * split_.width + column_] = times(values[slot], twiddles_[slot]);
  }

  /// Neighbouring threads read along a line. They then hold neighbouring lines, whose bins are neighbours in
  /// the row.
  __device__ __forceinline__ void transform_lines_into(std::byte* row, std::uint64_t frame,
                                                       Values<Real>& values) const {
    const unsigned team = split_.width / kValuesInThread;
    const unsigned lines = split_.lines_in_block();
    const Seat reading{team, threadIdx.x / team, threadIdx.x % team};
    const Seat writing{team, threadIdx.x % lines, threadIdx.x / lines};
    const Bin<Real>* line = halfway(frame) + (blockIdx.x * lines + reading.line) * split_.width;
#pragma unroll
    for (unsigned slot = 0; slot < kValuesInThread; ++slot) values[slot] = line[reading.input_in(slot)];
    const double scale =
        task_.is_floating && peek(task_.meeting->spoiled[frame % 2]) != 0 ? NAN : task_.scale;
    transform_lines(values, reading, writing, roots(), exchange());

    const RowFormat& format = task_.row_format;
    const Spectrum& spectrum = format.spectrum;
    const std::uint32_t roll =
        format.first_column == 0 ? spectrum.wrapped(spectrum.bins - spectrum.lowest_bin) : 0;
#pragma unroll
    for (unsigned slot = 0; slot < kValuesInThread; ++slot) {
      const unsigned bin = blockIdx.x * lines + writing.line + split_.height * writing.bin_in(slot);
      if (bin >= spectrum.bins) continue;
      const Bin<Real> value = values[slot];
      if (task_.is_power) {
        reinterpret_cast<Real*>(row)[spectrum.wrapped(bin + roll)] =
            format.finished<Real>(power_of(value) * scale * folding(spectrum, bin));
      } else {
        reinterpret_cast<Bin<Real>*>(row)[spectrum.wrapped(bin + roll)] = {
            value.real * static_cast<Real>(scale), value.imaginary * static_cast<Real>(scale)};
      }
    }
  }

  const Task& task_;
  const Split& split_;
  const Stay& stay_;
  std::byte* const shared_;
  /// Its seat in the first pass, and that column's number in the frame.
  const Seat in_column_;
  const unsigned column_;
  /// These stay in registers from frame to frame.
  Real weights_[kValuesInThread];
  Values<Real> twiddles_;
};

}  // namespace fftd::stages::resident
