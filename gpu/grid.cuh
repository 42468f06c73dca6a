// Sizing grids, and finding a thread's place in a batch. Every kernel strides, so any grid does all the work.
#pragma once

#include <algorithm>

#include "gpu/graph.hpp"
#include "gpu/kernel.hpp"

namespace fftd::gpu {

constexpr unsigned kWarp = 32;
constexpr unsigned kWholeWarp = 0xFFFF'FFFFU;

struct Grid {
  unsigned blocks;
  unsigned threads;
};

/// As many blocks as the work needs, up to what fftd's multiprocessors hold at once.
template <class Function>
unsigned blocks_for(Function kernel, unsigned threads, std::uint64_t needed, const Launch& launch) {
  int resident = 0;
  check(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&resident, kernel, static_cast<int>(threads), 0),
        "size a grid");
  return std::clamp<std::uint64_t>(needed, 1, std::uint64_t{launch.multiprocessors} * std::max(resident, 1));
}

/// Blocks of the best occupancy, but small enough that a lone frame spreads over the multiprocessors.
template <class Function>
Grid grid_for(Function kernel, std::uint64_t work_items, const Launch& launch, unsigned most_threads = 1024) {
  const std::uint64_t share =
      std::clamp<std::uint64_t>(work_items / launch.multiprocessors, 4 * kWarp, most_threads);
  int least_blocks = 0;
  int threads = 0;
  check(cudaOccupancyMaxPotentialBlockSize(&least_blocks, &threads, kernel, 0,
                                           static_cast<int>(share / kWarp * kWarp)),
        "size a grid");
  return {blocks_for(kernel, threads, (work_items + threads - 1) / threads, launch),
          static_cast<unsigned>(threads)};
}

template <class Function, class... Arguments>
void start(Function kernel, Grid grid, const Launch& launch, const Arguments&... arguments) {
  kernel<<<grid.blocks, grid.threads, 0, launch.cuda_stream>>>(arguments...);
  check(cudaGetLastError(), "launch a kernel");
}

/// Starts a kernel whose threads each take some of `work_items`.
template <class Function, class... Arguments>
void start_for(Function kernel, std::uint64_t work_items, const Launch& launch,
               const Arguments&... arguments) {
  start(kernel, grid_for(kernel, work_items, launch), launch, arguments...);
}

/// Like `start_for`, but in a small batch the kernel starts and reads the table while the previous one still
/// runs. In a large batch its waiting blocks would keep other work off the card.
template <class Function, class... Arguments>
void start_early_for(Function kernel, std::uint64_t work_items, const Launch& launch,
                     const Arguments&... arguments) {
  constexpr int kHopper = 90;
  cudaFuncAttributes attributes{};
  check(cudaFuncGetAttributes(&attributes, kernel), "load a kernel");
  if (launch.is_small && attributes.ptxVersion >= kHopper) let_next_kernel_start_early(launch.cuda_stream);
  start_for(kernel, work_items, launch, arguments...);
}

/// Until this returns, a kernel that starts early may read the table and constants, and may write nothing.
/// Threads that have no work call it too, so that the kernel never ends before an earlier one.
__device__ inline void await_earlier_kernels() {
#if __CUDA_ARCH__ >= 900
  cudaGridDependencySynchronize();
#endif
}

__device__ inline std::uint32_t thread_index() { return blockIdx.x * blockDim.x + threadIdx.x; }
__device__ inline std::uint32_t thread_count() { return gridDim.x * blockDim.x; }

/// The lanes of this thread's team, where each `size` neighbours form one. `size` is a power of two.
__device__ inline unsigned team_mask(std::uint32_t size) {
  return kWholeWarp >> (kWarp - size) << (threadIdx.x % kWarp / size * size);
}

/// One product's part of the running batch.
struct ProductBatch : Tally {
  __device__ explicit ProductBatch(const Place& place)
      : Tally(place.table().tallies[place.product]),
        count(place.table().count),
        jobs(&place.table().jobs[place.product == 0 ? 0 : place.product * count]) {}

  [[nodiscard]] __device__ const DeviceJob& job_with_row(std::uint32_t batch_row) const {
    std::uint32_t job = count - 1;
    while (job > 0 && jobs[job].first_row > batch_row) --job;
    return jobs[job];
  }

  std::uint32_t count;
  const DeviceJob* jobs;
};

/// One value of a batch's rows, when each is counted as `width` values in every channel.
struct RowValue {
  __device__ RowValue(const ProductBatch& batch, std::uint32_t index, std::uint32_t width,
                      std::uint32_t channels)
      : place(index % width),
        channel(index / width % channels),
        batch_row(index / width / channels),
        job(batch.job_with_row(batch_row)),
        row(batch_row - job.first_row) {}

  /// In a batch of one job.
  __device__ RowValue(const DeviceJob& only, std::uint32_t index, std::uint32_t width, std::uint32_t channels)
      : place(index % width),
        channel(index / width % channels),
        batch_row(index / width / channels),
        job(only),
        row(batch_row) {}

  [[nodiscard]] __device__ bool in_finished_row() const { return row < job.span.rows; }

  /// Where its channel starts in the job's output.
  template <class Value>
  [[nodiscard]] __device__ Value* output(std::uint32_t count, std::uint32_t channels) const {
    return reinterpret_cast<Value*>(job.output) + (std::uint64_t{row} * channels + channel) * count;
  }

  std::uint32_t place;
  std::uint32_t channel;
  std::uint32_t batch_row;
  const DeviceJob& job;
  std::uint32_t row;
};

}  // namespace fftd::gpu
