#pragma once

#include <utility>

#include "gpu/gpu_plan.hpp"

namespace fftd::gpu {

/// A stream's pinned rings, its recent samples on the card, and what its products' kernels keep.
class GpuStreamState final : public StreamState {
 public:
  GpuStreamState(Device& device, const Attachment& stream, std::size_t slots);

  /// The job's samples and a part's rows where they lie on the host, for kernels that reach across the bus.
  /// Samples that are on the card already are read there.
  [[nodiscard]] JobInput mapped_input(const Job& job) const;
  [[nodiscard]] std::byte* mapped_output(const Job& job, std::size_t part) const;
  /// What kernels would then read across the bus, of each of the job's frames.
  [[nodiscard]] std::uint64_t mapped_frame_bytes(const Job& job) const;
  /// Where the card finds the starts of the sample ring and of the first product's row ring.
  [[nodiscard]] const std::byte* pinned_samples() const { return pinned_samples_.get(); }
  [[nodiscard]] std::byte* first_pinned_rows() const { return branches_.front().front().pinned_rows.get(); }
  [[nodiscard]] std::byte* state_of(const Job& job, std::size_t part) const {
    return branches_[job.branch][part].state;
  }

  /// True if several branches read the samples. Those are then always uploaded, so that each crosses the bus
  /// once.
  [[nodiscard]] bool shares_input() const { return branches_.size() > 1; }
  /// Whether an earlier job has already waited for all of this one's samples to reach the card.
  [[nodiscard]] bool has_awaited(const Job& job) const {
    return shares_input() && end_of(job) <= awaited_end_;
  }
  /// Copies those of the job's samples that are not on the card yet, so overlap and taps cost the bus
  /// nothing. The caller must make the job wait for the CUDA stream.
  void upload(const Job& job, cudaStream_t cuda_stream);
  /// Where the job's samples lie on the card, once they are uploaded.
  [[nodiscard]] JobInput uploaded_input(const Job& job) const;
  /// Goes on to samples that later jobs will need, so that the bus works while the other branches compute.
  void upload_ahead(const Job& job, cudaStream_t cuda_stream);
  /// Whether enough of a head is not on the card yet to be worth a copy.
  [[nodiscard]] bool wants(const Head& head) const;
  /// Copies that part of it. No job of the stream may be in flight.
  void upload_head(const Head& head, cudaStream_t cuda_stream);
  /// Whether a head was uploaded since the last call. The caller must then make the job wait for that copy.
  bool take_head() { return std::exchange(has_new_head_, false); }

 private:
  struct ProductMemory {
    const MirroredRing* rows;
    PinnedMemory pinned_rows;
    std::byte* state;
  };

  [[nodiscard]] std::uint64_t end_of(const Job& job) const {
    const Framing& framing = framings_[job.branch];
    return job.input_position + (job.filter.lead + framing.span_samples(job.frames)) * framing.sample_bytes;
  }
  [[nodiscard]] bool starts_on_card(const Job& job) const;
  void upload_from(std::uint64_t start);
  /// The samples lie in the ring, unless `job` names a buffer.
  void upload_until(std::uint64_t end, const Job* job, cudaStream_t cuda_stream);

  const std::shared_ptr<const void> on_card_;
  const MirroredRing& samples_;
  const PinnedMemory pinned_samples_;
  std::vector<Framing> framings_;
  std::vector<std::vector<ProductMemory>> branches_;

  /// A ring with room for the input of every job that can be in flight. It is freed before the rings above
  /// are unpinned, which waits for any copy that is still reading them.
  const std::uint64_t history_bytes_;
  DeviceMemory history_;
  /// The end of the last upload, in the stream's run of bytes and in the run of those in the history.
  std::uint64_t uploaded_end_ = 0;
  std::uint64_t history_end_ = 0;
  /// Where the last upload was asked to start.
  std::uint64_t last_start_ = 0;
  /// The end of the uploads that a job has waited for.
  std::uint64_t awaited_end_ = 0;
  bool has_new_head_ = false;

  DeviceMemory states_;
};

}  // namespace fftd::gpu
