// A filter's kernels around its transforms.
#pragma once

#include "stages/filter/gpu_samples.cuh"

namespace fftd::stages {

/// A series is one channel of one block.
template <class Real>
struct Convolving {
  [[nodiscard]] __device__ std::uint32_t values() const { return framing.span_values(state->table.frames); }
  [[nodiscard]] __device__ std::uint32_t series() const { return layout.blocks_for(values()) * channels; }
  [[nodiscard]] FFTD_INLINE std::uint32_t parts() const {
    return (layout.phases - 1) / Polyphase::kPhasesInPart + 1;
  }

  gpu::BatchState* state = nullptr;
  /// The filter as it was given, and the frequencies in Hz. The latter is null if nothing is tuned.
  const Bin<double>* taps = nullptr;
  const double* tune = nullptr;
  /// These two follow from them and the tuning. The weights are by frequency and phase.
  Oscillator* oscillators = nullptr;
  Bin<Real>* weights = nullptr;
  /// By series and phase.
  const Bin<Real>* spectra = nullptr;
  /// By part, series and frequency. The first part comes to hold the totals, and then the values.
  Bin<Real>* sums = nullptr;
  SignalSink<Real> signal;
  Framing framing;
  Polyphase layout;
  std::uint32_t channels = 0;
};

/// Leaves the weights ready to be transformed. Those of a frequency outside the band are zeros.
template <class Real>
__global__ void tune_weights(const __grid_constant__ Convolving<Real> how, Tuning tuning) {
  const Polyphase& layout = how.layout;
  const std::uint32_t bins = layout.block_bins();
  for (std::uint32_t index = gpu::thread_index(); index < layout.frequencies * bins;
       index += gpu::thread_count()) {
    const std::uint32_t frequency = index / bins;
    const bool is_outside = how.tune != nullptr && !lies_in_band(how.tune[frequency], tuning);
    const Oscillator oscillator =
        how.tune == nullptr || is_outside ? Oscillator() : Oscillator(how.tune[frequency], tuning);
    if (index % bins == 0) how.oscillators[frequency] = oscillator;
    how.weights[index] = is_outside
                             ? Bin<Real>{}
                             : layout.weight_at<Real>(how.taps, oscillator, index % bins / layout.length,
                                                      index % layout.length);
  }
}

/// One bin of `Tile` series at `Tile` frequencies, so that each value that is loaded serves several sums.
template <class Real, std::uint32_t Tile>
__device__ void sum_tile(const Convolving<Real>& how, std::uint32_t series, std::uint32_t first_series,
                         std::uint32_t first_frequency, std::uint32_t part, std::uint32_t bin) {
  const Polyphase& layout = how.layout;
  const std::uint32_t bins = layout.block_bins();
  const std::uint32_t end = min((part + 1) * Polyphase::kPhasesInPart, layout.phases);
  Bin<Real> sums[Tile][Tile] = {};
#pragma unroll 4
  for (std::uint32_t phase = part * Polyphase::kPhasesInPart; phase < end; ++phase) {
    Bin<Real> spectra[Tile];
    Bin<Real> weights[Tile];
#pragma unroll
    for (std::uint32_t i = 0; i < Tile; ++i) {
      spectra[i] = how.spectra[min(first_series + i, series - 1) * bins + phase * layout.length + bin];
      weights[i] =
          how.weights[min(first_frequency + i, layout.frequencies - 1) * bins + phase * layout.length + bin];
    }
#pragma unroll
    for (std::uint32_t i = 0; i < Tile * Tile; ++i) {
      Bin<Real>& sum = sums[i / Tile][i % Tile];
      const Bin<Real> left = spectra[i / Tile];
      const Bin<Real> right = weights[i % Tile];
      sum = {fma(left.real, right.real, fma(-left.imaginary, right.imaginary, sum.real)),
             fma(left.real, right.imaginary, fma(left.imaginary, right.real, sum.imaginary))};
    }
  }
#pragma unroll
  for (std::uint32_t i = 0; i < Tile * Tile; ++i) {
    const std::uint32_t own_series = first_series + i / Tile;
    const std::uint32_t frequency = first_frequency + i % Tile;
    if (own_series >= series || frequency >= layout.frequencies) continue;
    how.sums[((part * series + own_series) * layout.frequencies + frequency) * layout.length + bin] =
        sums[i / Tile][i % Tile];
  }
}

constexpr unsigned kSummingThreads = 128;

template <class Real, std::uint32_t Tile>
__global__ void __launch_bounds__(kSummingThreads) sum_phases(const __grid_constant__ Convolving<Real> how) {
  const std::uint32_t length = how.layout.length;
  const std::uint32_t series = how.series();
  const std::uint32_t series_tiles = (series + Tile - 1) / Tile;
  const std::uint32_t tiles = series_tiles * ((how.layout.frequencies + Tile - 1) / Tile);
  for (std::uint32_t index = gpu::thread_index(); index < how.parts() * tiles * length;
       index += gpu::thread_count()) {
    const std::uint32_t tile = index / length % tiles;
    sum_tile<Real, Tile>(how, series, tile % series_tiles * Tile, tile / series_tiles * Tile,
                         index / length / tiles, index % length);
  }
}

template <class Real>
__global__ void sum_parts(const __grid_constant__ Convolving<Real> how) {
  const std::uint32_t count = how.series() * how.layout.frequencies * how.layout.length;
  for (std::uint32_t index = gpu::thread_index(); index < count; index += gpu::thread_count()) {
    Bin<Real> total{};
    for (std::uint32_t part = 0; part < how.parts(); ++part) {
      const Bin<Real> more = how.sums[part * count + index];
      total = {total.real + more.real, total.imaginary + more.imaginary};
    }
    how.sums[index] = total;
  }
}

/// Keeps each block's valid values, and moves them to DC. The signal becomes the job's input, for `frames`.
template <class Real>
__global__ void join_blocks(const __grid_constant__ Convolving<Real> how) {
  const Polyphase& layout = how.layout;
  const std::uint32_t channels = how.signal.channels;
  const std::uint32_t count = how.values() * channels;
  const std::uint64_t first_index = how.state->table.filter.sample_index;
  for (std::uint32_t index = gpu::thread_index(); index < count; index += gpu::thread_count()) {
    const std::uint32_t value = index / channels;
    const std::uint32_t channel = index % channels;
    Bin<Real> result = how.sums[(value / layout.block_values * channels + channel) * layout.length +
                                value % layout.block_values];
    if (how.tune != nullptr) {
      const Oscillator& oscillator = how.oscillators[channel % layout.frequencies];
      result = result * oscillator.at<Real>(first_index + std::uint64_t{value} * layout.decimation);
    }
    how.signal.put(index, result);
  }
  if (gpu::thread_index() == 0)
    how.state->table.jobs[0].input = {static_cast<const std::byte*>(how.signal.values)};
}

}  // namespace fftd::stages
