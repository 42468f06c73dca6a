#pragma once

#include <deque>
#include <vector>

#include "gpu/graph.hpp"
#include "gpu/kernel.hpp"

namespace fftd::gpu {

/// A recipe's kernels, as one CUDA graph for each power of two of frames. A user's step cannot be captured,
/// so it parts that graph in two.
class GpuPlan final : public Plan {
 public:
  GpuPlan(Device& device, const Recipe& planned, std::size_t slots);
  ~GpuPlan() override;

  // For the data thread. A slot counts within the plan's lane.

  void launch(JobTable& table, Job& first_job, cudaStream_t cuda_stream) const;
  /// Gives a finished batch's jobs what the kernels have reported.
  void collect(const JobTable& table, Mailbox& mailbox, std::span<Job* const> jobs) const;
  [[nodiscard]] bool needs_input_on_card() const { return frame_kernels_.front()->needs_input_on_card(); }
  /// Where a slot's rows wait for the copy to the host.
  [[nodiscard]] std::byte* staging(std::size_t slot) const { return staging_[slot]; }
  [[nodiscard]] std::byte* reports(std::size_t slot) const { return reports_[slot].get(); }

  [[nodiscard]] const Workshop& workshop() const { return *workshop_; }

 private:
  using Kernels = std::vector<std::unique_ptr<Kernel>>;

  struct ProductKernels {
    Kernels kernels;
    Place place{};
  };

  struct Placed {
    const Kernel* kernel;
    std::uint32_t product;
  };

  /// Neighbouring kernels that are captured together, and their graph for each power of two.
  struct Stretch {
    std::vector<Placed> kernels;
    std::deque<Graph> graphs;
  };

  void limit_batches();
  void prepare(std::size_t slots);
  void find_stretches();
  void enqueue(const Stretch& stretch, std::uint32_t frames, cudaStream_t cuda_stream) const;
  [[nodiscard]] Launch launch_of(std::uint32_t frames, std::uint32_t product, cudaStream_t cuda_stream) const;

  Device& device_;
  std::optional<Workshop> workshop_;
  Kernels frame_kernels_;
  std::vector<ProductKernels> products_;
  std::vector<std::byte*> staging_;
  std::vector<PinnedMemory> reports_;
  std::deque<Stretch> stretches_;
  /// One for each graph of the first stretch.
  std::vector<FirstNode> first_nodes_;
};

}  // namespace fftd::gpu
