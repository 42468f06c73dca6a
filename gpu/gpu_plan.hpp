#pragma once

#include <deque>
#include <vector>

#include "gpu/fft_plan.hpp"
#include "pipeline/backend.hpp"

namespace fftd::gpu {

/// A transform's kernels and cuFFT plans, as one CUDA graph for each power of two of frames.
class GpuPlan final : public Plan {
 public:
  GpuPlan(Device& device, const Transform& planned, const WindowTable& table, std::size_t slots);
  ~GpuPlan() override;

  /// The data thread's.
  void launch(JobTable& table, cudaStream_t cuda_stream) const;
  /// Where a slot's rows wait for the copy to the host.
  [[nodiscard]] std::byte* staging(std::size_t slot) const { return staging_[slot].get(); }
  /// Of the card's memory, were it the only plan.
  [[nodiscard]] std::uint64_t least_bytes() const { return least_bytes_; }

 private:
  struct Graph {
    Graph(const GpuPlan& plan, std::uint32_t frames);

    FftPlan fft;
    CudaGraph captured;
    CudaGraphExec executable;
    /// The node that takes the JobTable.
    CUgraphNode unpack_node = nullptr;
    CUDA_KERNEL_NODE_PARAMS unpack_parameters{};
  };

  void limit_batches();
  [[nodiscard]] std::uint32_t most_rows(std::uint32_t frames) const;
  /// Throws `too_large` once the plan could never fit.
  void require_possible(std::uint64_t more_bytes);
  void allocate(const WindowTable& table, std::size_t slots);
  [[nodiscard]] Launch launch_of(std::uint32_t frames, cudaStream_t cuda_stream) const;

  Device& device_;
  std::uint64_t least_bytes_ = 0;
  std::vector<DeviceMemory> held_;
  std::vector<DeviceMemory> staging_;
  PlanMemory memory_;
  std::deque<Graph> graphs_;
};

}  // namespace fftd::gpu
