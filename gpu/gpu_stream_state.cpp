#include "gpu/gpu_stream_state.hpp"

#include <algorithm>
#include <bit>
#include <utility>

namespace fftd::gpu {
namespace {

/// Whatever is in use lies within the host's ring. With one branch it also lies within the jobs in flight,
/// which hold some samples twice if one of its products was left behind. Each fresh start skips up to two
/// pieces.
std::uint64_t history_bytes_for(const Attachment& stream, std::size_t slots) {
  const Attachment::Branch& branch = stream.branches.front();
  const std::uint64_t in_flight = slots * branch.plan->recipe.framing().span_bytes(branch.plan->max_frames);
  std::uint64_t bytes = stream.samples.capacity();
  if (stream.branches.size() == 1) bytes = branch.rows.size() == 1 ? std::min(bytes, in_flight) : in_flight;
  return std::bit_ceil(bytes + 2 * (slots + 1) * kPieceBytes);
}

const Workshop& workshop_of(const Attachment::Branch& branch) {
  return static_cast<const GpuPlan*>(branch.plan)->workshop();
}

}  // namespace

GpuStreamState::GpuStreamState(Device& device, const Attachment& stream, std::size_t slots)
    : on_card_(device.stream_token()),
      samples_(stream.samples),
      pinned_samples_(device.pin(samples_.both_mappings())),
      history_bytes_(history_bytes_for(stream, slots)) {
  std::uint64_t state_bytes = 0;
  std::uint64_t plan_bytes = 0;
  for (const Attachment::Branch& branch : stream.branches) {
    plan_bytes = std::max(plan_bytes, workshop_of(branch).least_bytes());
    for (std::uint32_t part = 0; part < branch.rows.size(); ++part)
      state_bytes += workshop_of(branch).state_bytes(part);
  }
  device.budget().require_possible(plan_bytes + history_bytes_ + state_bytes);
  history_ = device.allocate(history_bytes_);
  states_ = device.allocate(state_bytes);

  std::byte* state = states_.get();
  for (const Attachment::Branch& branch : stream.branches) {
    framings_.push_back(branch.plan->recipe.framing());
    std::vector<ProductMemory>& products = branches_.emplace_back();
    for (std::uint32_t part = 0; part < branch.rows.size(); ++part) {
      products.push_back({branch.rows[part], device.pin(branch.rows[part]->both_mappings()), state});
      state += workshop_of(branch).state_bytes(part);
    }
  }
}

bool GpuStreamState::starts_on_card(const Job& job) const {
  return job.buffer == nullptr && job.frames > 0 && last_start_ <= job.input_position &&
         job.input_position + kPieceBytes <= uploaded_end_;
}

JobInput GpuStreamState::mapped_input(const Job& job) const {
  if (const LentBuffer* buffer = job.buffer)
    return {buffer->on_card.get(), static_cast<std::uint64_t>(job.input - buffer->bytes().data())};
  const auto offset = static_cast<std::uint64_t>(job.input - samples_.at(0));
  if (!starts_on_card(job)) return {pinned_samples_.get(), offset};
  JobInput input = uploaded_input(job);
  input.on_host_from = history_end_ / kPieceBytes * kPieceBytes;
  input.on_host = pinned_samples_.get() + offset + (input.on_host_from - input.offset);
  return input;
}

std::uint64_t GpuStreamState::mapped_frame_bytes(const Job& job) const {
  const std::uint64_t whole = framings_[job.branch].frame_bytes();
  if (!starts_on_card(job)) return whole;
  return std::min(whole, std::max(end_of(job), uploaded_end_) - uploaded_end_);
}

std::byte* GpuStreamState::mapped_output(const Job& job, std::size_t part) const {
  if (const LentBuffer* buffer = job.parts[part].buffer)
    return buffer->on_card.get() + (job.parts[part].output - buffer->bytes().data());
  const ProductMemory& product = branches_[job.branch][part];
  return product.pinned_rows.get() + (job.parts[part].output - product.rows->at(0));
}

void GpuStreamState::upload(const Job& job, cudaStream_t cuda_stream) {
  upload_from(shares_input() ? job.needed_from : job.input_position);
  upload_until(end_of(job), &job, cuda_stream);
  awaited_end_ = uploaded_end_;
}

bool GpuStreamState::wants(const Head& head) const {
  // A copy costs the data thread about as long as these take on the bus.
  constexpr std::uint64_t kLeastBytes = 32 * kKiB;
  return head.end >= std::max(head.start, uploaded_end_) + kLeastBytes;
}

void GpuStreamState::upload_head(const Head& head, cudaStream_t cuda_stream) {
  upload_from(head.start);
  upload_until(head.end, nullptr, cuda_stream);
  has_new_head_ = true;
}

/// The history skips bytes that nothing needs. With one branch, it also starts afresh for a product that had
/// been left behind. Its pieces stay those of the ring, so that a job can be read from both.
void GpuStreamState::upload_from(std::uint64_t start) {
  const bool went_back = start < std::exchange(last_start_, start) && !shares_input();
  if (start <= uploaded_end_ && !went_back) return;
  uploaded_end_ = start;
  history_end_ = (history_end_ + kPieceBytes - 1) / kPieceBytes * kPieceBytes + start % kPieceBytes;
}

JobInput GpuStreamState::uploaded_input(const Job& job) const {
  return {history_.get(), history_end_ - (uploaded_end_ - job.input_position), history_bytes_ - 1};
}

void GpuStreamState::upload_ahead(const Job& job, cudaStream_t cuda_stream) {
  constexpr std::uint64_t kLeadBytes = 6 * kMiB;
  upload_until(std::min(job.ready_end, end_of(job) + kLeadBytes), &job, cuda_stream);
}

void GpuStreamState::upload_until(std::uint64_t end, const Job* job, cudaStream_t cuda_stream) {
  while (uploaded_end_ < end) {
    const std::uint64_t offset = history_end_ & (history_bytes_ - 1);
    const std::uint64_t bytes = std::min(end - uploaded_end_, history_bytes_ - offset);
    const std::byte* source = job != nullptr && job->buffer != nullptr
                                  ? job->input + (uploaded_end_ - job->input_position)
                                  : samples_.at(uploaded_end_);
    check(cudaMemcpyAsync(history_.get() + offset, source, bytes, cudaMemcpyHostToDevice, cuda_stream),
          "upload samples");
    uploaded_end_ += bytes;
    history_end_ += bytes;
  }
}

}  // namespace fftd::gpu
