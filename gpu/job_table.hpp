// What the host and the kernels tell each other about a batch.
//
// A graph fixes its pointers and cuFFT its count of frames. So cuFFT works on scratch, and the kernels before
// and after it find each stream's memory through a table. That also lets streams share a batch.
#pragma once

#include "config/band.hpp"
#include "pipeline/frame_span.hpp"
#include "pipeline/stages/detect.hpp"

namespace fftd::gpu {

/// As many as fit in a kernel's 4 KiB of parameters.
constexpr std::uint32_t kMostJobs = 32;
constexpr std::uint32_t kMostFrames = 8192;
constexpr std::uint32_t kMostPeaks = 16384;
/// Kernels read their input in aligned pieces of this many bytes.
constexpr std::uint64_t kPieceBytes = 16;

/// A job's byte `n` is at `ring[(offset + n) & mask]`.
struct JobInput {
  const std::byte* ring;
  std::uint64_t offset;
  std::uint64_t mask;
};

/// An open row's totals, and after them its count of good frames. One job may read a row and leave another.
struct Carry {
  double* in;
  double* out;
};

struct DeviceJob {
  JobInput input;
  std::byte* output;
  Carry carry;
  double scale;
  FrameSpan span;
  BinRange band;
  /// Among the batch's frames, and among the rows that it touches.
  std::uint32_t first_frame;
  std::uint32_t first_row;
};

/// A slot's answers, in pinned memory. Rows count as in `DeviceJob::first_row`.
struct Mailbox {
  /// The last batch whose kernels have finished.
  std::uint64_t sequence;
  /// Written only where it is not zero, so the host clears it.
  std::uint64_t clipped[kMostJobs];
  std::uint64_t good_frames[kMostFrames];
  /// Each row has room for `max_events` of those that were found.
  std::uint32_t peaks_found[kMostFrames];
  Peak peaks[kMostPeaks];
};

struct JobTable {
  /// Counts batches, from 1.
  std::uint64_t sequence;
  Mailbox* mailbox;
  std::uint32_t count;
  std::uint32_t frames;
  std::uint32_t rows;
  std::uint32_t widest_band;
  DeviceJob jobs[kMostJobs];

  /// The job that holds a frame or a row, given `&DeviceJob::first_frame` or `&DeviceJob::first_row`.
  [[nodiscard]] FFTD_INLINE std::uint32_t job_with(std::uint32_t DeviceJob::* first,
                                                   std::uint32_t index) const {
    std::uint32_t job = count - 1;
    while (job > 0 && jobs[job].*first > index) --job;
    return job;
  }
};

/// What the kernels of the running batch share, on the card. The counts are zero between batches.
struct BatchState {
  /// The first kernel gets it as a parameter, which is quicker than any copy, and leaves it here.
  JobTable table;
  unsigned long long clipped[kMostJobs];
  std::uint32_t peaks_found[kMostFrames];
  /// The last batch in which the frame was not finite.
  std::uint64_t spoiled_in[kMostFrames];
};

}  // namespace fftd::gpu
