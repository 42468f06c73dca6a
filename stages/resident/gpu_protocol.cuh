// How the resident kernel's blocks hear from the host, wait for one another, and report.
#pragma once

#include <cuda/atomic>
#include <cuda/ptx>

#include "stages/resident/gpu_task.hpp"

namespace fftd::stages::resident {

/// The kernel leaves if the daemon's heartbeat stands still for this long.
constexpr std::uint64_t kLeaseNanoseconds = 10'000'000;

/// A word that the host or another block reads or writes meanwhile. These give no order.
template <class Word>
__device__ Word peek(Word& word) {
  return cuda::atomic_ref<Word, cuda::thread_scope_system>(word).load(cuda::std::memory_order_relaxed);
}
template <class Word>
__device__ void post(Word& word, Word value) {
  cuda::atomic_ref<Word, cuda::thread_scope_system>(word).store(value, cuda::std::memory_order_relaxed);
}

/// Used by the first thread of each block. Only that of the first block polls the host, since several would
/// slow one another down. It needs no fence, since the samples are read afterwards and past every cache.
class Listener {
 public:
  /// In place of a count of tiles.
  static constexpr std::uint32_t kLeave = 0xFFFF;

  __device__ Listener(const Task& task, const Stay& stay)
      : task_(task), stay_(stay), heartbeat_ns_(cuda::ptx::get_sreg_globaltimer()) {}

  /// Waits until more than `loaded` tiles of the frame are in the ring, and returns how many are.
  __device__ std::uint32_t wait_for_tiles(std::uint64_t frame, std::uint32_t loaded) {
    const std::uint64_t topic = std::uint64_t{stay_.number} << 40U | (frame & 0xFF'FFFFU) << 16U;
    Meeting& meeting = *task_.meeting;
    if (blockIdx.x == 0) {
      const std::uint32_t tiles = poll_host(frame, loaded);
      if (tiles == task_.split.tiles()) meeting.began_ns[frame % 2] = cuda::ptx::get_sreg_globaltimer();
      post(meeting.news, topic | tiles);
      return tiles;
    }
    for (;;) {
      const std::uint64_t tiles = peek(meeting.news) ^ topic;
      if (tiles > loaded && tiles <= kLeave) return static_cast<std::uint32_t>(tiles);
    }
  }

 private:
  __device__ std::uint32_t poll_host(std::uint64_t frame, std::uint32_t loaded) {
    const std::uint64_t start = stay_.course.input_of(frame);
    const std::uint32_t tile_bytes = task_.split.tile_bytes();
    const std::uint64_t frame_bytes = tile_bytes * task_.split.tiles();
    while (frame < stay_.end_frame) {
      // All four cross the bus together.
      const std::uint64_t committed = peek(task_.doorbell->committed_bytes);
      const std::uint64_t told = peek(task_.signals->ready_bytes);
      const Permit permit = Permit::unpack(peek(task_.signals->permit));
      const std::uint64_t heartbeat = peek(task_.signals->heartbeat);
      if (permit.stay != stay_.number) break;
      const std::uint64_t ready = committed > told ? committed : told;
      if (permit.allows(frame) && ready >= start + (loaded + 1) * tile_bytes)
        return static_cast<std::uint32_t>(ready - start < frame_bytes ? ready - start : frame_bytes) /
               tile_bytes;
      const std::uint64_t now_ns = cuda::ptx::get_sreg_globaltimer();
      if (heartbeat != heartbeat_) heartbeat_ns_ = now_ns;
      heartbeat_ = heartbeat;
      if (now_ns - heartbeat_ns_ > kLeaseNanoseconds) break;
    }
    return kLeave;
  }

  const Task& task_;
  const Stay& stay_;
  std::uint64_t heartbeat_ = 0;
  std::uint64_t heartbeat_ns_;
};

/// Where the blocks wait for one another.
class Barrier {
 public:
  /// Other blocks may be waiting already, but none can have passed.
  __device__ explicit Barrier(const Task& task)
      : arrivals_(task.meeting->at_barrier),
        blocks_(task.split.blocks),
        awaited_(peek(task.meeting->at_barrier) / blocks_ * blocks_) {}

  /// Afterwards the block sees all that the others wrote before.
  __device__ void pass() {
    awaited_ += blocks_;
    __syncthreads();
    if (blocks_ == 1) return;
    if (threadIdx.x == 0) {
      arrivals_.fetch_add(1, cuda::std::memory_order_release);
      while (static_cast<std::int32_t>(arrivals_.load(cuda::std::memory_order_acquire) - awaited_) < 0) {
      }
    }
    __syncthreads();
  }

 private:
  const cuda::atomic_ref<std::uint32_t, cuda::thread_scope_device> arrivals_;
  const std::uint32_t blocks_;
  std::uint32_t awaited_;
};

/// The last block to finish a frame tells the host. Each has seen its own bins arrive there before it counts.
__device__ inline void report_if_last(const Task& task, std::uint64_t frame) {
  __syncthreads();
  if (threadIdx.x != 0) return;
  Meeting& meeting = *task.meeting;
  FrameReport report{FrameReport::tag_of(frame), 0, peek(meeting.clipped[frame % 2]),
                     peek(meeting.spoiled[frame % 2]) != 0};
  const std::uint64_t began_ns = peek(meeting.began_ns[frame % 2]);
  cuda::atomic_thread_fence(cuda::std::memory_order_acq_rel, cuda::thread_scope_system);
  if ((atomicAdd(&meeting.finished, 1U) + 1) % task.split.blocks != 0) return;
  report.nanoseconds = cuda::ptx::get_sreg_globaltimer() - began_ns;
  post(task.doorbell->reports[frame % kResidentReports], report.pack());
  post(task.signals->reports[frame % kResidentReports], report.pack());
  meeting.clipped[frame % 2] = meeting.spoiled[frame % 2] = 0;
}

__device__ inline void end_stay(const Task& task, const Stay& stay, std::uint64_t next_frame) {
  if (blockIdx.x != 0 || threadIdx.x != 0) return;
  post(task.meeting->next_frame, next_frame);
  post(task.signals->ended_stay, std::uint64_t{stay.number});
}

}  // namespace fftd::stages::resident
