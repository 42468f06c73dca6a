#include "gpu/batch_ends.cuh"
#include "gpu/batch_ends.hpp"

namespace fftd::gpu {
namespace {

__global__ void leave_table(const __grid_constant__ JobTable table, BatchState* state) {
  leave_for_later_kernels(table, *state);
}

__global__ void end_batch(const __grid_constant__ Ending ending) { tell_host(ending); }

__global__ void do_nothing(const __grid_constant__ ShortTable, int) {}

}  // namespace

void load_batch_ends() {
  cudaFuncAttributes attributes{};
  check(cudaFuncGetAttributes(&attributes, leave_table), "load a kernel");
}

void enqueue_table(const JobTable& table, BatchState* state, cudaStream_t cuda_stream) {
  start(leave_table, {1, 8 * kWarp}, {.cuda_stream = cuda_stream}, table, state);
}

void enqueue_ending(const Launch& launch) { start(end_batch, {1, kWarp}, launch, launch.ending); }

void enqueue_nothing(cudaStream_t cuda_stream) {
  start(do_nothing, {1, kWarp}, {.cuda_stream = cuda_stream}, ShortTable{}, 0);
}

}  // namespace fftd::gpu
