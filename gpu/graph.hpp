#pragma once

#include <functional>

#include "gpu/device.hpp"
#include "gpu/job_table.hpp"

namespace fftd::gpu {

/// A CUDA graph that is ready to launch. Whoever makes or destroys one holds the device's `setting_up` and a
/// ShareLock.
struct Graph {
  /// Captures what `enqueue` puts on the CUDA stream that it is given.
  Graph(Device& device, const std::function<void(cudaStream_t)>& enqueue);

  void launch(cudaStream_t cuda_stream) const {
    check(cuGraphLaunch(executable.get(), cuda_stream), "start a batch");
  }

  CudaGraph captured;
  CudaGraphExec executable;
};

/// The kernel that a graph starts with. It has two parameters, of which the first is a ShortTable.
class FirstNode {
 public:
  explicit FirstNode(const Graph& graph);

  /// Sets the table that the graph's next launch will have.
  void give(ShortTable table) const;

 private:
  CUgraphExec graph_;
  CUgraphNode node_ = nullptr;
  CUDA_KERNEL_NODE_PARAMS parameters_{};
};

/// Lets the next kernel that is captured start once the previous one has started. It does nothing after a
/// graph's first kernel, which writes the table that the next would read too soon.
void let_next_kernel_start_early(cudaStream_t cuda_stream);

}  // namespace fftd::gpu
