// How a batch's first kernel passes the table on, and how its last one tells the host.
#pragma once

#include <cuda/atomic>

#include "gpu/grid.cuh"

namespace fftd::gpu {

template <class Value>
__device__ void copy_with_block(Value* target, const Value* source, std::uint32_t count) {
  static_assert(sizeof(Value) % sizeof(std::uint64_t) == 0);
  for (std::uint32_t word = threadIdx.x; word < count * sizeof(Value) / sizeof(std::uint64_t);
       word += blockDim.x)
    reinterpret_cast<std::uint64_t*>(target)[word] = reinterpret_cast<const std::uint64_t*>(source)[word];
}

/// A plan's first kernel calls this, with all its threads. A table that is not whole is on the card already.
template <std::uint32_t kEntries>
__device__ void leave_for_later_kernels(const Table<kEntries>& table, BatchState& state) {
  // The first block is the first to have its samples, so nothing waits for this.
  if (blockIdx.x != 0 || !table.is_whole()) return;
  copy_with_block<TableHeader>(&state.table, &table, 1);
  copy_with_block(state.table.tallies, table.tallies, table.products);
  copy_with_block(state.table.jobs, table.jobs, table.count * table.products);
}

/// A warp reports the clipped samples, a job to a lane, and then that the batch is done. The host sees that
/// 2 µs sooner than it would see an event.
__device__ inline void tell_host(const Ending& ending) {
  static_assert(kMostEntries == kWarp);
  BatchState& state = *ending.state;
  Mailbox& mailbox = *state.table.mailbox;
  const std::uint64_t sequence = state.table.sequence;
  const std::uint32_t job = threadIdx.x;
  if (state.has_clipped[job] != 0) {
    for (std::uint32_t at = job * ending.channels; at < (job + 1) * ending.channels; ++at) {
      reinterpret_cast<std::uint32_t*>(state.table.reports)[at] = ending.clipped[at];
      ending.clipped[at] = 0;
    }
    mailbox.has_clipped[job] = 1;
    state.has_clipped[job] = 0;
  }
  __syncwarp();
  if (job != 0) return;
  cuda::atomic_thread_fence(cuda::std::memory_order_acq_rel, cuda::thread_scope_system);
  *static_cast<volatile std::uint64_t*>(&mailbox.sequence) = sequence;
}

/// A kernel that `can_end_batch` calls this last, with all its threads.
__device__ inline void end_batch_if_last(const Ending& ending) {
  if (ending.state == nullptr) return;
  __syncthreads();
  if (threadIdx.x >= kWarp) return;
  bool is_last = false;
  if (threadIdx.x == 0) {
    cuda::atomic_thread_fence(cuda::std::memory_order_acq_rel, cuda::thread_scope_device);
    is_last = atomicInc(&ending.state->finished_blocks, gridDim.x - 1) == gridDim.x - 1;
  }
  if (__any_sync(kWholeWarp, is_last) != 0) tell_host(ending);
}

}  // namespace fftd::gpu
