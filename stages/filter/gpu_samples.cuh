// A filter's first kernel: packed samples to the phases of each block, or straight to the signal.
#pragma once

#include "gpu/batch_ends.cuh"
#include "stages/filter/stage.hpp"
#include "stages/frames/gpu_samples.cuh"

namespace fftd::stages {

/// Where a filter's values go: value by value, with the channels of each together.
template <class Real>
struct SignalSink {
  __device__ void put(std::uint32_t index, Bin<Real> value) const {
    if (complex) {
      static_cast<Bin<Real>*>(values)[index] = value;
    } else {
      static_cast<Real*>(values)[index] = value.real;
    }
  }

  void* values = nullptr;
  std::uint32_t channels = 0;
  bool complex = false;
};

/// An offset counts samples from the start of the first frame's history, of which the job may lack some.
template <class Real>
struct Dealing {
  /// Zero where the job has no sample. A clipped one is counted if this is the job's `first_look` at it.
  template <class Encoded>
  __device__ Bin<Real> read(const gpu::ShortTable& table, std::uint64_t offset, std::uint32_t channel,
                            bool first_look) const {
    const std::uint64_t missing = framing.history - table.filter.lead;
    if (offset < missing || offset >= framing.history + framing.span_samples(table.frames)) return {};
    const gpu::DeviceJob& job = table.jobs[0];
    const std::uint64_t at = job.input.offset + (offset - missing) * framing.sample_bytes +
                             std::uint64_t{selected != nullptr ? selected[channel] : channel} * item_bytes;
    const auto real = decode_in_ring<Real, Encoded>(job.input, at, 0, format.big_endian, sign_flip);
    const auto imaginary =
        format.complex ? decode_in_ring<Real, Encoded>(job.input, at, 1, format.big_endian, sign_flip) : real;
    if (!Encoded::kFloating && (real.flawed || imaginary.flawed) && first_look &&
        offset - missing >= job.span.repeated_samples &&
        offset % framing.hop < framing.history + framing.frame_samples) {
      count_clipped(clipped, channel);
      state->has_clipped[0] = 1;
    }
    const Bin<Real> sample{real.value + bias, format.complex ? imaginary.value + bias : 0};
    return swap_iq ? Bin<Real>{sample.imaginary, sample.real} : sample;
  }

  gpu::BatchState* state = nullptr;
  /// Null if every channel is used.
  const std::uint32_t* selected = nullptr;
  std::uint32_t* clipped = nullptr;
  /// By block, channel and phase. Null if the samples go straight to the signal.
  Bin<Real>* phases = nullptr;
  SignalSink<Real> signal;
  Framing framing;
  Polyphase layout;
  SampleFormat format;
  std::uint32_t channels = 0;
  std::uint32_t item_bytes = 0;
  std::uint32_t sign_flip = 0;
  Real bias = 0;
  bool swap_iq = false;
};

template <class Real, class Encoded>
__device__ void deal_out(const gpu::ShortTable& table, const Dealing<Real>& how, std::uint32_t values) {
  // Neighbours take a few places of several phases, so that their reads lie close, and their writes too.
  constexpr std::uint32_t kPlacesTogether = 4;
  const Polyphase& layout = how.layout;
  const std::uint32_t count = layout.blocks_for(values) * how.channels * layout.phases * layout.length;
  for (std::uint32_t index = gpu::thread_index(); index < count; index += gpu::thread_count()) {
    const std::uint32_t channel = index / kPlacesTogether % how.channels;
    const std::uint32_t phase = index / kPlacesTogether / how.channels % layout.phases;
    const std::uint32_t line =
        index / kPlacesTogether / how.channels / layout.phases * kPlacesTogether + index % kPlacesTogether;
    const std::uint32_t block = line / layout.length;
    const std::uint32_t place = line % layout.length;
    const std::uint64_t offset =
        (std::uint64_t{block} * layout.block_values + place) * layout.decimation + phase;
    const bool first_look = block == 0 || place >= layout.length - layout.block_values;
    how.phases[((block * how.channels + channel) * layout.phases + phase) * layout.length + place] =
        how.template read<Encoded>(table, offset, channel, first_look);
  }
}

template <class Real, class Encoded>
__global__ void read_samples(const __grid_constant__ gpu::ShortTable table,
                             const __grid_constant__ Dealing<Real> how) {
  const std::uint32_t values = how.framing.span_values(table.frames);
  if (how.phases != nullptr) {
    deal_out<Real, Encoded>(table, how, values);
  } else {
    for (std::uint32_t index = gpu::thread_index(); index < values * how.channels;
         index += gpu::thread_count())
      how.signal.put(index,
                     how.template read<Encoded>(table, index / how.channels, index % how.channels, true));
  }
  gpu::leave_for_later_kernels(table, *how.state);
}

}  // namespace fftd::stages
