#include "gpu/gpu_stream_state.hpp"

#include <algorithm>
#include <bit>

namespace fftd::gpu {
namespace {

/// Jobs in flight lie within the host's ring too, which is often the smaller bound.
std::uint64_t history_bytes_for(const Plan& plan, const MirroredRing& samples, std::size_t slots) {
  return std::bit_ceil(std::min(samples.capacity(), slots * plan.transform.span_bytes(plan.max_frames)) +
                       (slots + 1) * kPieceBytes);
}

}  // namespace

GpuStreamState::GpuStreamState(Device& device, const GpuPlan& plan, const MirroredRing& samples,
                               const MirroredRing& rows, std::size_t slots)
    : transform_(plan.transform),
      samples_(samples),
      rows_(rows),
      pinned_samples_(device.pin(samples.both_mappings())),
      pinned_rows_(device.pin(rows.both_mappings())),
      history_bytes_(history_bytes_for(plan, samples, slots)) {
  const std::uint64_t carried_values = transform_.average > 1 ? transform_.spectrum_values() + 1 : 0;
  const std::uint64_t carry_bytes = 2 * carried_values * sizeof(double);
  device.budget().require_possible(plan.least_bytes() + history_bytes_ + carry_bytes);
  history_ = device.allocate(history_bytes_);
  open_rows_ = device.allocate(carry_bytes);
  carry_ = {as<double>(open_rows_), as<double>(open_rows_) + carried_values};
}

JobInput GpuStreamState::mapped_input(const Job& job) const {
  return {pinned_samples_.get(), static_cast<std::uint64_t>(job.input - samples_.at(0)), UINT64_MAX};
}

std::byte* GpuStreamState::mapped_output(const Job& job) const {
  return pinned_rows_.get() + (job.output - rows_.at(0));
}

JobInput GpuStreamState::upload(const Job& job, cudaStream_t cuda_stream) {
  if (job.input_position > uploaded_end_) {
    uploaded_end_ = job.input_position;
    history_end_ = (history_end_ + kPieceBytes - 1) / kPieceBytes * kPieceBytes;
  }
  const JobInput input{history_.get(), history_end_ - (uploaded_end_ - job.input_position),
                       history_bytes_ - 1};
  const std::uint64_t end = job.input_position + transform_.span_bytes(job.span.frames);
  while (uploaded_end_ < end) {
    const std::uint64_t offset = history_end_ & input.mask;
    const std::uint64_t bytes = std::min(end - uploaded_end_, history_bytes_ - offset);
    check(cudaMemcpyAsync(history_.get() + offset, samples_.at(uploaded_end_), bytes, cudaMemcpyHostToDevice,
                          cuda_stream),
          "upload samples");
    uploaded_end_ += bytes;
    history_end_ += bytes;
  }
  return input;
}

Carry GpuStreamState::carry_for(const FrameSpan& span) {
  const Carry carry = carry_;
  if (span.rows_touched(transform_.average) > span.rows) carry_ = {carry.out, carry.in};
  return carry;
}

}  // namespace fftd::gpu
