// Adding frames up into rows on the card, whatever is added.
#pragma once

#include <bit>

#include "gpu/batch_ends.cuh"
#include "stages/power/averaging.hpp"
#include "stages/rows/gpu_rows.cuh"

namespace fftd::stages {

/// What one thread has added up of one bin.
template <std::uint32_t Count>
struct Total {
  double sums[Count];
  std::uint64_t good_frames = 0;
};

/// The parameters of `average_rows`.
///
/// A `Statistic` has `kSums` sums for each bin of each of its `series`, which are channels or pairs of them.
/// It says what the sums of no frames are, what a frame adds, how two sums combine, and what a row gets.
template <class Real, class Statistic>
struct RowAveraging {
  using Sums = Total<Statistic::kSums>;

  RowAveraging() = default;
  RowAveraging(gpu::Workshop& workshop, const gpu::Buffer& input, const Averaging& stage, const Chain& chain,
               const Statistic& chosen)
      : reader(workshop, input, stage, chain),
        statistic(chosen),
        average(stage.average),
        values(statistic.series * stage.input.length) {
    if (average > 1) state_at = workshop.state(2 * sizeof(double) * open_row_values());
  }

  /// An open row is its sums, then each series' count of good frames, then the count of those that were good
  /// in all channels. A job reads one such row and leaves another, so a product has two, which it uses in
  /// turn.
  [[nodiscard]] __device__ double* open_row(const gpu::DeviceJob& job, std::uint32_t turn) const {
    return reinterpret_cast<double*>(job.state + state_at) + std::size_t{turn % 2} * open_row_values();
  }
  [[nodiscard]] FFTD_INLINE std::uint32_t counts_at() const { return Statistic::kSums * values; }
  [[nodiscard]] FFTD_INLINE std::uint32_t open_row_values() const {
    return counts_at() + statistic.series + 1;
  }

  [[nodiscard]] __device__ std::uint32_t first_frame_of(const gpu::RowValue& value, std::uint32_t row) const {
    return value.job.first_frame + value.job.span.frames_before(row, average);
  }

  __device__ void add(Sums& total, const Sums& more) const {
    for (std::uint32_t sum = 0; sum < Statistic::kSums; ++sum)
      total.sums[sum] = statistic.combined(total.sums[sum], more.sums[sum]);
    total.good_frames += more.good_frames;
  }

  [[nodiscard]] __device__ Sums total_of_layer(const gpu::RowValue& value, std::uint32_t layer) const {
    Sums total = statistic.empty();
    const std::uint32_t end = first_frame_of(value, value.row + 1);
#pragma unroll 4
    for (std::uint32_t frame = first_frame_of(value, value.row) + layer; frame < end; frame += layers) {
      const Sums more = statistic.of_frame(reader, frame, value);
      if (more.good_frames != 0) add(total, more);
    }
    return total;
  }

  /// Carries or reports the count of the row's frames that were good in every channel.
  __device__ void count_whole_frames(const gpu::RowValue& value, std::uint64_t in_series) const {
    const gpu::DeviceJob& job = value.job;
    const std::uint32_t count_at = open_row_values() - 1;
    std::uint64_t count = in_series;
    if (reader.spoiled_channels != nullptr) {
      const bool continues = value.row == 0 && job.span.carried > 0;
      count = continues ? static_cast<std::uint64_t>(open_row(job, job.span.turn)[count_at]) : 0;
      const std::uint32_t end = first_frame_of(value, value.row + 1);
      for (std::uint32_t frame = first_frame_of(value, value.row); frame < end; ++frame)
        count += reader.is_wholly_good(frame) ? 1 : 0;
    }
    if (value.in_finished_row()) {
      reader.report_good_frames(value, count);
    } else {
      open_row(job, job.span.turn + 1)[count_at] = static_cast<double>(count);
    }
  }

  /// Joins the total with what earlier batches left, and finishes the row or leaves it open.
  __device__ void settle(const gpu::RowValue& value, Sums total) const {
    const gpu::DeviceJob& job = value.job;
    const std::uint32_t in_row = value.channel * job.band.count + value.place;
    if (value.row == 0 && job.span.carried > 0) {
      const double* open = open_row(job, job.span.turn);
      Sums carried{{}, static_cast<std::uint64_t>(open[counts_at() + value.channel])};
      for (std::uint32_t sum = 0; sum < Statistic::kSums; ++sum)
        carried.sums[sum] = open[sum * values + in_row];
      add(total, carried);
    }
    if (reader.reports_frames(value)) count_whole_frames(value, total.good_frames);
    if (value.in_finished_row()) {
      statistic.finish(reader, value, total);
      return;
    }
    double* left_open = open_row(job, job.span.turn + 1);
    for (std::uint32_t sum = 0; sum < Statistic::kSums; ++sum)
      left_open[sum * values + in_row] = total.sums[sum];
    if (value.place == 0) left_open[counts_at() + value.channel] = static_cast<double>(total.good_frames);
  }

  SpectrumReader<Real> reader;
  Statistic statistic;
  std::uint64_t average = 1;
  std::uint64_t state_at = 0;
  /// The bins of all series.
  std::uint32_t values = 0;
  /// Threads that share one value's frames, where a batch has many frames and few values. They are
  /// neighbours in a warp.
  std::uint32_t layers = 1;
};

/// A value's `channel` is its series.
template <class Real, class Statistic>
__global__ void average_rows(const __grid_constant__ RowAveraging<Real, Statistic> how,
                             const __grid_constant__ gpu::Ending ending) {
  const gpu::ProductBatch batch(how.reader.place);
  const std::uint32_t values = batch.rows * how.statistic.series * batch.widest_band;
  const std::uint32_t layer = threadIdx.x % how.layers;
  for (std::uint32_t index = gpu::thread_index() / how.layers; index < values;
       index += gpu::thread_count() / how.layers) {
    const gpu::RowValue value(batch, index, batch.widest_band, how.statistic.series);
    if (value.place >= value.job.band.count) continue;
    gpu::await_earlier_kernels();
    auto total = how.total_of_layer(value, layer);
    for (std::uint32_t distance = how.layers / 2; distance > 0; distance /= 2) {
      auto other = total;
      for (double& sum : other.sums) sum = __shfl_xor_sync(gpu::team_mask(how.layers), sum, distance);
      other.good_frames = __shfl_xor_sync(gpu::team_mask(how.layers), other.good_frames, distance);
      how.add(total, other);
    }
    if (layer == 0) how.settle(value, total);
  }
  gpu::await_earlier_kernels();
  gpu::end_batch_if_last(ending);
}

/// Enqueues `average_rows`, which also ends the batch if the launch says so.
template <class Real, class Statistic>
void start_averaging(RowAveraging<Real, Statistic> how, const gpu::Launch& launch) {
  constexpr std::uint64_t kEnoughThreads = 65536;
  constexpr std::uint64_t kLeastFramesInLayer = 4;
  const std::uint64_t row_frames = std::min<std::uint64_t>(how.average, launch.frames);
  const std::uint64_t values = launch.frames / row_frames * how.values;
  how.layers = std::bit_floor(std::clamp<std::uint64_t>(
      std::min(kEnoughThreads / values, row_frames / kLeastFramesInLayer), 1, gpu::kWarp));
  gpu::start_early_for(average_rows<Real, Statistic>, values * how.layers, launch, how, launch.ending);
}

}  // namespace fftd::stages
