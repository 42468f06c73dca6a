// What a stage needs to run on the card.
#pragma once

#include <algorithm>

#include "gpu/workshop.hpp"
#include "pipeline/backend.hpp"
#include "pipeline/kernel_registry.hpp"

namespace fftd::gpu {

/// Scratch that one kernel leaves for the next. What it does not have is null.
struct Buffer {
  void* values = nullptr;
  /// For frames and spectra: the values from one channel to the next, and whether they are complex.
  std::uint32_t stride = 0;
  bool complex = false;
  /// The last batch in which a frame was not finite: for each frame, and for each channel of each.
  const std::uint64_t* spoiled = nullptr;
  const std::uint64_t* spoiled_channels = nullptr;
  /// For levels: the good frames in each channel of each row.
  const std::uint64_t* row_frames = nullptr;
};

/// What one batch may hold. Each kernel lowers it as it needs.
struct BatchLimits {
  void keep_in_scratch(std::uint64_t frame_bytes) { frames = std::min(frames, scratch_bytes / frame_bytes); }

  std::uint64_t frames;
  std::uint64_t jobs;
  /// How many products share the batch, and how large one buffer of scratch should be at most.
  const std::uint64_t products;
  const std::uint64_t scratch_bytes;
};

struct Launch {
  /// The most frames that a batch of this launch has, and the most rows of the kernel's product.
  std::uint32_t frames = 0;
  std::uint32_t rows = 0;
  unsigned multiprocessors = 0;
  cudaStream_t cuda_stream = nullptr;
  /// Whether its kernels take about as long to start as to run.
  bool is_small = false;
  Ending ending{};
};

/// One stage of a plan.
///
/// The first thing that a plan captures reads the samples. It has two parameters, of which the first is the
/// ShortTable, and it must call `leave_for_later_kernels`.
class Kernel {
 public:
  Kernel() = default;
  Kernel(const Kernel&) = delete;
  Kernel& operator=(const Kernel&) = delete;
  virtual ~Kernel() = default;

  virtual void limit(BatchLimits&) const {}
  /// Gets its memory, and returns what the next kernel reads.
  virtual Buffer prepare(Workshop& workshop, const Buffer& input) = 0;
  /// It is called once for each power of two of frames, and captured into a graph.
  virtual void enqueue(const Launch& launch) const = 0;
  /// Takes what it has reported of a part's rows. They start at `first_row` of the batch.
  virtual void collect(const std::byte* /*reports*/, std::uint32_t /*first_row*/, Part&) const {}

  /// For a plan's first kernel. False if it reads in a way that is quick across the bus too.
  [[nodiscard]] virtual bool needs_input_on_card() const { return false; }
  /// True if it hands `Launch::ending` to `end_batch_if_last`, which spares a plan that ends in it a kernel.
  [[nodiscard]] virtual bool can_end_batch() const { return false; }

  // For what cannot be captured. These are called for every batch, with its first job.

  /// True if `enqueue_ahead` must come after the kernels before it. It then starts a graph of its own.
  [[nodiscard]] virtual bool starts_graph() const { return false; }
  /// Changes the table before anything is enqueued.
  virtual void amend(JobTable&) const {}
  /// Enqueues what must run before the kernel's graph.
  virtual void enqueue_ahead(const Launch&, JobTable&, Job&) const {}
  virtual void collect_ahead(Job&) const {}
};

using Registry = KernelRegistry<Kernel>;

}  // namespace fftd::gpu
