// What the card's kernels need to read spectra and levels, and to fill rows. Each struct is made as a kernel
// is prepared, and passed to it by value.
#pragma once

#include "gpu/grid.cuh"
#include "stages/gain/stage.hpp"
#include "stages/rows/stage.hpp"

namespace fftd::stages {

/// Reads the bins of a job's band, and knows which frames are good and what scales them.
template <class Real>
struct SpectrumReader {
  SpectrumReader() = default;
  SpectrumReader(gpu::Workshop& workshop, const gpu::Buffer& input, const Stage& stage, const Chain& chain)
      : place(workshop.place()),
        spectra(static_cast<const Bin<Real>*>(input.values)),
        spoiled(input.spoiled),
        spoiled_channels(input.spoiled_channels),
        gains(workshop.constant(channel_gains(chain))),
        spectrum(stage.input.spectrum),
        channels(stage.input.channels),
        stride(input.stride) {}

  [[nodiscard]] __device__ std::uint32_t bin_of(const gpu::RowValue& value) const {
    return spectrum.bin_of(value.job.band.first + value.place);
  }
  [[nodiscard]] __device__ const Bin<Real>* address_of(std::uint32_t batch_frame, std::uint32_t channel,
                                                       const gpu::RowValue& value) const {
    return &spectra[(batch_frame * channels + channel) * stride + bin_of(value)];
  }
  [[nodiscard]] __device__ Bin<Real> read(std::uint32_t batch_frame, std::uint32_t channel,
                                          const gpu::RowValue& value) const {
    return *address_of(batch_frame, channel, value);
  }
  [[nodiscard]] __device__ double gain_of(std::uint32_t channel) const {
    return gains != nullptr ? gains[channel] : 1;
  }
  [[nodiscard]] __device__ double scale_of(const gpu::RowValue& value) const {
    return value.job.scale * gain_of(value.channel);
  }

  [[nodiscard]] __device__ bool is_wholly_good(std::uint32_t batch_frame) const {
    return spoiled == nullptr || spoiled[batch_frame] != place.table().sequence;
  }
  [[nodiscard]] __device__ bool is_good(std::uint32_t batch_frame, std::uint32_t channel) const {
    if (spoiled_channels == nullptr) return is_wholly_good(batch_frame);
    return spoiled_channels[batch_frame * channels + channel] != place.table().sequence;
  }

  /// True for the one value of a row whose thread tells the host of the row's good frames.
  [[nodiscard]] __device__ bool reports_frames(const gpu::RowValue& value) const {
    return spoiled != nullptr && value.place == 0 && value.channel == 0;
  }
  __device__ void report_good_frames(const gpu::RowValue& value, std::uint64_t good_frames) const {
    place.report<std::uint64_t>(place.good_frames_at)[value.batch_row] = good_frames;
  }

  gpu::Place place;
  const Bin<Real>* spectra = nullptr;
  const std::uint64_t* spoiled = nullptr;
  const std::uint64_t* spoiled_channels = nullptr;
  /// One for each channel, or null.
  const double* gains = nullptr;
  Spectrum spectrum;
  std::uint32_t channels = 0;
  std::uint32_t stride = 0;
};

/// Reads the levels that an earlier kernel has left.
struct LevelSource {
  LevelSource() = default;
  LevelSource(const gpu::Workshop& workshop, const gpu::Buffer& input, const Stage& stage)
      : place(workshop.place()),
        levels(static_cast<const double*>(input.values)),
        row_frames(input.row_frames),
        shape(stage.input) {}

  /// The levels in one channel of the job's rows.
  [[nodiscard]] __device__ std::uint32_t count_in(const gpu::DeviceJob& job) const {
    return shape.values_in(job.band.count);
  }
  [[nodiscard]] __device__ const double* row_of(std::uint32_t batch_row) const {
    return levels + batch_row * shape.values();
  }
  [[nodiscard]] __device__ const double* channel_of(const gpu::RowValue& value) const {
    return row_of(value.batch_row) + value.channel * count_in(value.job);
  }

  gpu::Place place;
  const double* levels = nullptr;
  const std::uint64_t* row_frames = nullptr;
  Shape shape;
};

/// Takes the levels that a kernel makes, for the rows, for a later kernel, or for both.
template <class Real>
struct LevelSink {
  LevelSink() = default;
  LevelSink(gpu::Workshop& workshop, const Stage& stage, const Chain& chain) : shape(stage.output) {
    const LevelOutlet outlet(stage, chain);
    format = outlet.format;
    fills_rows = outlet.fills_rows;
    if (outlet.is_read)
      levels = workshop.scratch<double>(std::string(stage.name), workshop.max_rows() * shape.values());
  }

  /// `count` is the number of levels in a channel of this row.
  __device__ void put(const gpu::RowValue& value, std::uint32_t count, double level) const {
    if (levels != nullptr)
      levels[value.batch_row * shape.values() + value.channel * count + value.place] = level;
    if (fills_rows)
      value.output<Real>(count, shape.channels)[format.column_of(value.place)] = format.finished<Real>(level);
  }

  /// Null if no later kernel reads them.
  double* levels = nullptr;
  Shape shape;
  RowFormat format;
  bool fills_rows = false;
};

}  // namespace fftd::stages
