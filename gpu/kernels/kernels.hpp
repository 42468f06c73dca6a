// The stages on the card, in the order they run. Each function launches its kernels and returns.
#pragma once

#include <cuda_runtime_api.h>

#include <bit>

#include "gpu/job_table.hpp"

namespace fftd::gpu {

/// A plan's memory on the card. What its transform does not need is null.
struct PlanMemory {
  BatchState* state = nullptr;
  /// These two are in the transform's precision, as are the spectra.
  const void* weights = nullptr;
  void* frames = nullptr;
  void* spectra = nullptr;
  /// Two for each channel of each frame.
  double* means = nullptr;
  /// For each row: room for every bin, every pooled level, and the key of every other pooled level.
  double* levels = nullptr;
  double* pooled = nullptr;
  std::uint64_t* peak_keys = nullptr;
};

struct Launch {
  const Transform& transform;
  const PlanMemory& memory;
  /// The most frames and rows that a batch of this launch has.
  std::uint32_t frames;
  std::uint32_t rows;
  unsigned multiprocessors;
  cudaStream_t cuda_stream;
};

/// At other sizes than powers of two, cuFFT may transform two real frames as one complex one, which leaks a
/// loud frame's rounding into a faint one. So those are given an imaginary part of zero.
inline bool transforms_as_complex(const Transform& transform) {
  return transform.format.complex || !std::has_single_bit(transform.size);
}

/// What cuFFT leaves for each channel of a frame.
inline std::uint32_t transformed_bins(const Transform& transform) {
  return transforms_as_complex(transform) ? transform.size : transform.bins();
}

inline std::uint64_t pooled_values(const Transform& transform) {
  return std::uint64_t{transform.channels} * ((transform.bins() + transform.pool - 1) / transform.pool);
}

/// No two peaks are neighbours.
inline std::uint64_t most_peaks_in_row(const Transform& transform) {
  return pooled_values(transform) / 2 + transform.channels;
}

/// For `remove_dc`. The input must be on the card.
void find_means(const Launch& launch, const JobTable& table);
/// Its kernel has two parameters, and the first is the JobTable, which is empty until a graph sets it.
void unpack_frames(const Launch& launch);
void make_rows(const Launch& launch);
void pool_levels(const Launch& launch);
void detect_peaks(const Launch& launch);
void tell_host(const Launch& launch);

}  // namespace fftd::gpu
