// The stages that read a row's linear levels: pooling and detection.
#include <bit>
#include <cub/block/block_reduce.cuh>

#include "gpu/kernels/grid.cuh"
#include "pipeline/stages/detect.hpp"
#include "pipeline/stages/pool.hpp"

namespace fftd::gpu {
namespace {

constexpr unsigned kSelectingThreads = 256;

struct LevelReading {
  LevelReading(const Transform& transform, const PlanMemory& plan_memory)
      : memory(plan_memory),
        recipe(transform),
        pooling{transform.pool, transform.detector},
        finder(transform.detection),
        team(std::bit_floor(std::min({transform.pool, transform.bins(), kWarp}))),
        spectrum_values(transform.spectrum_values()),
        pooled_stride(pooled_values(transform)),
        key_stride(most_peaks_in_row(transform)),
        max_events(transform.detection.max_events),
        writes_rows(transform.rows) {}

  /// What detection reads: the pooled levels, which without pooling are the levels themselves.
  [[nodiscard]] __device__ const double* pooled_row(std::uint32_t batch_row) const {
    return (memory.pooled != nullptr ? memory.pooled : memory.levels) + batch_row * pooled_stride;
  }

  PlanMemory memory;
  RowRecipe recipe;
  Pooling pooling;
  PeakFinder finder;
  /// Neighbours in a warp that pool one group.
  std::uint32_t team;
  std::uint32_t spectrum_values, pooled_stride, key_stride, max_events;
  bool writes_rows;
};

template <class Real>
__global__ void pool(const __grid_constant__ LevelReading how) {
  const JobTable& table = how.memory.state->table;
  const RowRecipe& recipe = how.recipe;
  const std::uint32_t width = how.pooling.groups(table.widest_band);
  const std::uint32_t member = threadIdx.x % how.team;
  for (std::uint32_t index = thread_index() / how.team; index < table.rows * recipe.channels * width;
       index += thread_count() / how.team) {
    const RowValue value(table, index, width, recipe.channels);
    const std::uint32_t count = value.job.band.count;
    const std::uint32_t groups = how.pooling.groups(count);
    if (value.place >= groups || !value.in_finished_row()) continue;

    const double* levels = how.memory.levels + value.batch_row * how.spectrum_values + value.channel * count +
                           value.place * how.pooling.width;
    const std::uint32_t members = how.pooling.members(value.place, count);
    double total = member < members ? how.pooling.total(levels + member, members - member, how.team)
                                    : empty_total(recipe.detector);
    for (std::uint32_t distance = how.team / 2; distance > 0; distance /= 2) {
      const double other = __shfl_xor_sync(team_mask(how.team), total, distance);
      if (member + distance < members) total = combine(recipe.detector, total, other);
    }
    if (member != 0) continue;

    const double level = how.pooling.level(total, members);
    if (how.memory.pooled != nullptr) {
      how.memory.pooled[value.batch_row * how.pooled_stride + value.channel * groups + value.place] = level;
    }
    if (how.writes_rows) {
      value.output<Real>(groups, recipe.channels)[recipe.column_of(value.place)] =
          recipe.finished<Real>(level);
    }
  }
}

__global__ void list_peaks(const __grid_constant__ LevelReading how) {
  BatchState& state = *how.memory.state;
  const std::uint32_t width = how.pooling.groups(state.table.widest_band);
  for (std::uint32_t index = thread_index(); index < state.table.rows * how.recipe.channels * width;
       index += thread_count()) {
    const RowValue value(state.table, index, width, how.recipe.channels);
    const std::uint32_t count = how.pooling.groups(value.job.band.count);
    if (value.place >= count || !value.in_finished_row()) continue;
    const double* levels = how.pooled_row(value.batch_row) + value.channel * count;
    if (!how.finder.is_peak(levels, count, value.place)) continue;
    const std::uint32_t found = atomicAdd(&state.peaks_found[value.batch_row], 1);
    how.memory.peak_keys[value.batch_row * how.key_stride + found] =
        strength_key(levels[value.place], value.channel * count + value.place);
  }
}

/// The weakest of the `wanted` strongest keys, found one bit at a time by the whole block.
__device__ std::uint64_t weakest_kept(const std::uint64_t* keys, std::uint32_t found, std::uint32_t wanted) {
  using Reduce = cub::BlockReduce<std::uint32_t, kSelectingThreads>;
  __shared__ Reduce::TempStorage reducing;
  __shared__ std::uint32_t stronger;
  std::uint64_t weakest = 0;
  for (std::uint64_t bit = std::uint64_t{1} << 62U; bit != 0 && found > wanted; bit >>= 1U) {
    std::uint32_t count = 0;
    for (std::uint32_t i = threadIdx.x; i < found; i += kSelectingThreads)
      count += keys[i] >= (weakest | bit) ? 1 : 0;
    count = Reduce(reducing).Sum(count);
    if (threadIdx.x == 0) stronger = count;
    __syncthreads();
    count = stronger;
    __syncthreads();
    if (count >= wanted) weakest |= bit;
    if (count == wanted) break;
  }
  return weakest;
}

/// A block takes one row.
__global__ void __launch_bounds__(kSelectingThreads)
    report_strongest(const __grid_constant__ LevelReading how) {
  __shared__ std::uint32_t reported;
  BatchState& state = *how.memory.state;
  Mailbox& mailbox = *state.table.mailbox;
  for (std::uint32_t batch_row = blockIdx.x; batch_row < state.table.rows; batch_row += gridDim.x) {
    const DeviceJob& job = state.table.jobs[state.table.job_with(&DeviceJob::first_row, batch_row)];
    const std::uint64_t* keys = how.memory.peak_keys + batch_row * how.key_stride;
    const std::uint32_t found = state.peaks_found[batch_row];
    const std::uint64_t weakest = weakest_kept(keys, found, how.max_events);
    __syncthreads();
    if (threadIdx.x == 0) {
      mailbox.peaks_found[batch_row] = found;
      state.peaks_found[batch_row] = reported = 0;
    }
    __syncthreads();
    for (std::uint32_t i = threadIdx.x; i < found; i += kSelectingThreads) {
      if (keys[i] < weakest) continue;
      mailbox.peaks[batch_row * how.max_events + atomicAdd(&reported, 1)] =
          how.finder.measure(how.pooled_row(batch_row), how.pooling.groups(job.band.count),
                             batch_row - job.first_row, index_in(keys[i]));
    }
  }
}

}  // namespace

void pool_levels(const Launch& launch) {
  const LevelReading how(launch.transform, launch.memory);
  const auto kernel =
      visit_precision(launch.transform.precision, []<class Real>(Real) { return &pool<Real>; });
  start(kernel, grid_for(kernel, std::uint64_t{launch.rows} * how.pooled_stride * how.team, launch), launch,
        how);
}

void detect_peaks(const Launch& launch) {
  const LevelReading how(launch.transform, launch.memory);
  start(list_peaks, grid_for(list_peaks, std::uint64_t{launch.rows} * how.pooled_stride, launch), launch,
        how);
  const unsigned blocks = blocks_for(report_strongest, kSelectingThreads, launch.rows, launch);
  start(report_strongest, {blocks, kSelectingThreads}, launch, how);
}

}  // namespace fftd::gpu
