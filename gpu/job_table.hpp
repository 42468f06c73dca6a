// What the host and the kernels tell each other about a batch.
//
// A graph fixes its pointers and cuFFT its count of frames. So cuFFT works on scratch, and the kernels before
// and after it find each stream's memory through a table. That also lets streams share a batch.
#pragma once

#include "pipeline/framing.hpp"
#include "pipeline/shape.hpp"

namespace fftd::gpu {

/// A table has an entry for each product of each job, and this many fit in a kernel's 4 KiB of parameters.
constexpr std::uint32_t kMostEntries = 32;
constexpr std::uint32_t kMostFrames = 8192;
/// Kernels read their input in aligned pieces of this many bytes.
constexpr std::uint64_t kPieceBytes = 16;

/// A job's byte `n` is at `ring[(offset + n) & mask]`, unless it is among the last, which were left on the
/// host.
struct JobInput {
  /// `at` counts like `offset`, and is a multiple of `kPieceBytes`.
  [[nodiscard]] FFTD_INLINE const std::byte* piece(std::uint64_t at) const {
    return at < on_host_from ? ring + (at & mask) : on_host + (at - on_host_from);
  }

  const std::byte* ring = nullptr;
  std::uint64_t offset = 0;
  std::uint64_t mask = UINT64_MAX;
  /// A plan that `needs_input_on_card` has none there.
  const std::byte* on_host = nullptr;
  std::uint64_t on_host_from = UINT64_MAX;
};

/// One product's part of a job.
struct DeviceJob {
  JobInput input;
  std::byte* output;
  /// What the product's kernels keep for its stream.
  std::byte* state;
  double scale;
  FrameSpan span;
  BinRange band;
  /// Its first frame among the batch's, and its first row among those that the batch touches for this
  /// product.
  std::uint32_t first_frame;
  std::uint32_t first_row;
};

/// What all the jobs of a batch hold for one product.
struct alignas(std::uint64_t) Tally {
  std::uint32_t rows;
  std::uint32_t widest_band;
};

/// A slot's answers, in pinned memory.
struct Mailbox {
  /// The last batch whose kernels have finished.
  std::uint64_t sequence;
  /// Set for a job whose counts of clipped samples are in the reports. The host clears it.
  std::uint32_t has_clipped[kMostEntries];
};

struct TableHeader {
  /// Counts batches, from 1.
  std::uint64_t sequence;
  Mailbox* mailbox;
  /// Pinned memory for what kernels have to tell besides rows. Each has a place of its own there.
  std::byte* reports;
  std::uint32_t count;
  std::uint32_t products;
  std::uint32_t frames;
  /// Of the first job. A plan that has a filter takes one job at a time.
  FilterStart filter;
};

template <std::uint32_t kEntries>
struct Table : TableHeader {
  /// False if the batch has more entries than this table holds.
  [[nodiscard]] FFTD_INLINE bool is_whole() const { return count * products <= kEntries; }

  Tally tallies[kEntries];
  /// The first product's part of every job, then the second's, and so on.
  DeviceJob jobs[kEntries];
};

using JobTable = Table<kMostEntries>;
/// The start of a JobTable. Patching all of that into a graph would cost a lone block 2 µs, or 4 after a
/// pause.
constexpr std::uint32_t kShortEntries = 4;
using ShortTable = Table<kShortEntries>;

/// What the kernels of the running batch share, on the card.
struct BatchState {
  /// A kernel gets it as a parameter, which is quicker than any copy, and leaves it here.
  JobTable table;
  /// These are zero between batches.
  std::uint32_t has_clipped[kMostEntries];
  std::uint32_t finished_blocks;
};

/// What a batch's last kernel needs to tell the host. The state is null for any other kernel.
struct Ending {
  BatchState* state = nullptr;
  /// One count for each channel of each job.
  std::uint32_t* clipped = nullptr;
  std::uint32_t channels = 0;
};

/// Tells a kernel where to find its batch, and which product it works for.
struct Place {
  [[nodiscard]] FFTD_INLINE const JobTable& table() const { return state->table; }

  template <class Value>
  [[nodiscard]] FFTD_INLINE Value* report(std::uint64_t offset) const {
    return reinterpret_cast<Value*>(table().reports + offset);
  }

  BatchState* state = nullptr;
  std::uint32_t product = 0;
  /// Where in the reports the count of good frames goes, for each of the product's rows.
  std::uint32_t good_frames_at = 0;
};

}  // namespace fftd::gpu
