// Preloaded into the daemon. Once a test has written a fault's name to the file FFTD_TEST_FAULT, it makes the
// real card fail in that way.
#include <cuda.h>
#include <cufftXt.h>
#include <dlfcn.h>
#include <unistd.h>

#include <cstdlib>
#include <fstream>
#include <string>

namespace {

bool is_asked_for(const std::string& fault) {
  std::string asked;
  std::ifstream(std::getenv("FFTD_TEST_FAULT")) >> asked;
  return asked == fault;
}

template <class Function>
Function* original(Function* /*ours*/, const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

/// A failed kernel is a sticky error.
void launch_a_trap(CUstream cuda_stream) {
  CUmodule module = nullptr;
  CUfunction kernel = nullptr;
  cuModuleLoadData(&module, ".version 6.3\n.target sm_75\n.address_size 64\n.entry fail() { trap; }");
  cuModuleGetFunction(&kernel, module, "fail");
  cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, cuda_stream, nullptr, nullptr);
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): NVIDIA's names are not in our style
#pragma GCC visibility push(default)

CUresult cuGraphLaunch(CUgraphExec graph, CUstream cuda_stream) {
  if (is_asked_for("trap")) launch_a_trap(cuda_stream);
  // The CUDA stream waits for ever, and no kernel has to spin for it.
  if (is_asked_for("hang")) cuLaunchHostFunc(cuda_stream, [](void*) { pause(); }, nullptr);
  return original(cuGraphLaunch, "cuGraphLaunch")(graph, cuda_stream);
}

CUresult cuStreamQuery(CUstream cuda_stream) {
  if (is_asked_for("trap_when_idle")) launch_a_trap(cuda_stream);
  return original(cuStreamQuery, "cuStreamQuery")(cuda_stream);
}

cufftResult cufftXtMakePlanMany(cufftHandle plan, int rank, long long* size, long long* input_layout,
                                long long input_stride, long long input_distance, cudaDataType input,
                                long long* output_layout, long long output_stride, long long output_distance,
                                cudaDataType output, long long count, size_t* work_bytes,
                                cudaDataType execution) {
  const cufftResult status = original(cufftXtMakePlanMany, "cufftXtMakePlanMany")(
      plan, rank, size, input_layout, input_stride, input_distance, input, output_layout, output_stride,
      output_distance, output, count, work_bytes, execution);
  // More than any card has, so the allocation is refused without taking memory from other programs.
  if (is_asked_for("no_memory")) *work_bytes = size_t{512} << 30U;
  return status;
}

#pragma GCC visibility pop
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
