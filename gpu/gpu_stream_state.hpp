#pragma once

#include "gpu/gpu_plan.hpp"

namespace fftd::gpu {

/// A stream's pinned rings, its recent samples on the card, and its open row.
class GpuStreamState final : public StreamState {
 public:
  GpuStreamState(Device& device, const GpuPlan& plan, const MirroredRing& samples, const MirroredRing& rows,
                 std::size_t slots);

  /// The job's samples and rows where they lie on the host, for kernels that reach across the bus.
  [[nodiscard]] JobInput mapped_input(const Job& job) const;
  [[nodiscard]] std::byte* mapped_output(const Job& job) const;

  /// Copies those of the job's samples that are not on the card yet, so overlap and taps cost the bus
  /// nothing.
  JobInput upload(const Job& job, cudaStream_t cuda_stream);

  /// Call once for each job, in order.
  Carry carry_for(const FrameSpan& span);

 private:
  const Transform& transform_;
  const MirroredRing& samples_;
  const MirroredRing& rows_;
  const PinnedMemory pinned_samples_;
  const PinnedMemory pinned_rows_;

  /// A ring with room for the input of every job that can be in flight.
  const std::uint64_t history_bytes_;
  DeviceMemory history_;
  /// The end of the last upload, in the stream's run of bytes and in the run of those in the history.
  std::uint64_t uploaded_end_ = 0;
  std::uint64_t history_end_ = 0;

  DeviceMemory open_rows_;
  Carry carry_{};
};

}  // namespace fftd::gpu
