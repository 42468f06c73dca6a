// Sizing grids, and finding a thread's place in a batch. Every kernel strides, so any grid does all the work.
#pragma once

#include <algorithm>

#include "gpu/cuda_handles.hpp"
#include "gpu/kernels/kernels.hpp"

namespace fftd::gpu {

constexpr unsigned kWarp = 32;
constexpr unsigned kWholeWarp = 0xFFFF'FFFFU;

struct Grid {
  unsigned blocks;
  unsigned threads;
};

/// As many blocks as the work needs, up to what fftd's multiprocessors hold at once.
template <class Kernel>
unsigned blocks_for(Kernel kernel, unsigned threads, std::uint64_t needed, const Launch& launch) {
  int resident = 0;
  check(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&resident, kernel, static_cast<int>(threads), 0),
        "size a grid");
  return std::clamp<std::uint64_t>(needed, 1, std::uint64_t{launch.multiprocessors} * std::max(resident, 1));
}

/// Blocks of the best occupancy, but small enough that a lone frame spreads over the multiprocessors.
template <class Kernel>
Grid grid_for(Kernel kernel, std::uint64_t work_items, const Launch& launch, unsigned most_threads = 1024) {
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

template <class Kernel, class... Arguments>
void start(Kernel kernel, Grid grid, const Launch& launch, const Arguments&... arguments) {
  kernel<<<grid.blocks, grid.threads, 0, launch.cuda_stream>>>(arguments...);
  check(cudaGetLastError(), "launch a kernel");
}

__device__ inline std::uint32_t thread_index() { return blockIdx.x * blockDim.x + threadIdx.x; }
__device__ inline std::uint32_t thread_count() { return gridDim.x * blockDim.x; }

/// The lanes of this thread's team, where each `size` neighbours form one. `size` is a power of two.
__device__ inline unsigned team_mask(std::uint32_t size) {
  return kWholeWarp >> (kWarp - size) << (threadIdx.x % kWarp / size * size);
}

/// One value of a batch's rows, when each is counted as `width` values in every channel.
struct RowValue {
  __device__ RowValue(const JobTable& table, std::uint32_t index, std::uint32_t width, std::uint32_t channels)
      : place(index % width),
        channel(index / width % channels),
        batch_row(index / width / channels),
        job(table.jobs[table.job_with(&DeviceJob::first_row, batch_row)]),
        row(batch_row - job.first_row) {}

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
