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

void let_next_kernel_start_early(cudaStream_t cuda_stream) {
  constexpr std::string_view kAction = "prepare a graph";
  CUstreamCaptureStatus status{};
  CUgraph graph = nullptr;
  const CUgraphNode* last_nodes = nullptr;
  const CUgraphEdgeData* last_edges = nullptr;
  std::size_t count = 0;
  check(cuStreamGetCaptureInfo_v3(cuda_stream, &status, nullptr, &graph, &last_nodes, &last_edges, &count),
        kAction);
  if (count != 1) return;
  CUgraphNode last = *last_nodes;
  CUgraphNode first = nullptr;
  CUgraphNodeType type{};
  check(cuGraphGetRootNodes(graph, &first, &count), kAction);
  check(cuGraphNodeGetType(last, &type), kAction);
  if (type != CU_GRAPH_NODE_TYPE_KERNEL || last == first) return;
  const CUgraphEdgeData edge{.from_port = CU_GRAPH_KERNEL_NODE_PORT_LAUNCH_ORDER,
                             .type = CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC};
  check(
      cuStreamUpdateCaptureDependencies_v2(cuda_stream, &last, &edge, 1, CU_STREAM_SET_CAPTURE_DEPENDENCIES),
      kAction);
}

}  // namespace fftd::gpu
