// Kernels for the start and the end of a batch, where its own cannot do that work on the side.
#pragma once

#include "gpu/kernel.hpp"

namespace fftd::gpu {

/// Loads them, which would otherwise hold up the data thread. The caller holds the device's `setting_up`.
void load_batch_ends();
/// Puts a table on the card that is too long for a ShortTable.
void enqueue_table(const JobTable& table, BatchState* state, cudaStream_t cuda_stream);
/// Tells the host that the batch is done.
void enqueue_ending(const Launch& launch);
/// Enqueues a kernel that does nothing, but takes a ShortTable as a plan's first kernel does.
void enqueue_nothing(cudaStream_t cuda_stream);

}  // namespace fftd::gpu
