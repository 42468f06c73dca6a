#include "gpu/graph.hpp"

#include <array>

namespace fftd::gpu {

Graph::Graph(Device& device, const std::function<void(cudaStream_t)>& enqueue) {
  constexpr std::string_view kAction = "prepare a graph";
  cudaStream_t cuda_stream = device.capture_stream();
  check(cudaStreamBeginCapture(cuda_stream, cudaStreamCaptureModeThreadLocal), kAction);
  cudaGraph_t graph = nullptr;
  try {
    enqueue(cuda_stream);
  } catch (const Error&) {
    // Later plans need the stream.
    cudaStreamEndCapture(cuda_stream, &graph);
    captured.reset(graph);
    throw;
  }
  check(cudaStreamEndCapture(cuda_stream, &graph), kAction);
  captured.reset(graph);
  cudaGraphExec_t instance = nullptr;
  check(cudaGraphInstantiate(&instance, graph, 0), kAction);
  executable.reset(instance);
  check(cudaGraphUpload(instance, cuda_stream), kAction);
  check(cudaStreamSynchronize(cuda_stream), kAction);
}

FirstNode::FirstNode(const Graph& graph) : graph_(graph.executable.get()) {
  constexpr std::string_view kAction = "prepare a graph";
  std::size_t roots = 1;
  check(cuGraphGetRootNodes(graph.captured.get(), &node_, &roots), kAction);
  check(cuGraphKernelNodeGetParams(node_, &parameters_), kAction);
}

void FirstNode::give(ShortTable table) const {
  CUDA_KERNEL_NODE_PARAMS parameters = parameters_;
  std::array<void*, 2> arguments{&table, parameters.kernelParams[1]};
  parameters.kernelParams = arguments.data();
  check(cuGraphExecKernelNodeSetParams(graph_, node_, &parameters), "start a batch");
}

}  // namespace fftd::gpu
