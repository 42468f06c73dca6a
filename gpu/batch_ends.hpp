// Kernels for the start and the end of a batch, where its own cannot do that work on the side.
#pragma once

#include "gpu/kernel.hpp"

namespace fftd::gpu {

/// Loads them, which would otherwise hold up the data thread. The caller holds the device's `setting_up`.
void load_batch_ends();
/// For a table that a ShortTable cannot hold.
void enqueue_table(const JobTable& table, BatchState* state, cudaStream_t cuda_stream);
void enqueue_ending(const Launch& launch);
/// It has the parameters of a plan's first kernel.
void enqueue_nothing(cudaStream_t cuda_stream);

}  // namespace fftd::gpu
