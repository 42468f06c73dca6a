#include "gpu/lane_runner.hpp"

#include <algorithm>
#include <atomic>

#include "gpu/batch_ends.hpp"

namespace fftd::gpu {
namespace {

// Up to these sizes, kernels read and write the host's rings themselves. That spares a job the start of two
// copies, but keeps the bus one-way meanwhile, which matters only when other batches are waiting for it.
constexpr std::uint64_t kMostMappedAlone = kMiB;
constexpr std::uint64_t kMostMappedUnderLoad = 128 * kKiB;

/// A failed batch never posts its sequence, so the driver is asked about one that is this late.
constexpr auto kSuspiciouslyLate = std::chrono::milliseconds(2);
/// The card has hung if it finishes nothing in this time, and a microsecond for each sample that it holds.
constexpr auto kHung = std::chrono::seconds(10);

GpuStreamState& state_of(const Job& job) { return static_cast<GpuStreamState&>(*job.stream); }

std::uint64_t samples_of(const Batch& batch) {
  const Recipe& recipe = batch.plan->recipe;
  return (batch.frames / recipe.framing().block_frames + 1) * recipe.front().transformed_values() *
         recipe.chains.size();
}

Graph make_empty_graph(Device& device) {
  const auto lock = device.setting_up();
  const Device::ShareLock share(device);
  load_batch_ends();
  return {device, enqueue_nothing};
}

void await(const CudaEvent& event, const CudaStream& cuda_stream) {
  check(cudaStreamWaitEvent(cuda_stream.get(), event.get()), "order the stages");
}

void hand_on(const CudaEvent& event, const CudaStream& from, const CudaStream& to) {
  record(event, from.get());
  await(event, to);
}

}  // namespace

LaneRunner::LaneRunner(Device& device, Lane lane, std::size_t slots)
    : device_(device),
      upload_(device.make_stream(lane)),
      compute_(device.make_stream(lane)),
      download_(device.make_stream(lane)),
      timer_(device, slots),
      empty_graph_(make_empty_graph(device)) {
  for (std::size_t slot = 0; slot < slots; ++slot) slots_.emplace_back(device);
}

void LaneRunner::submit(std::size_t index, Batch& batch) {
  device_.select();
  const Device::ShareLock share(device_);
  Slot& slot = slots_[index];
  slot.batch = &batch;
  slot.submitted = Clock::now();
  samples_in_flight_ += samples_of(batch);
  std::uint64_t most_mapped = batch.alone ? kMostMappedAlone : kMostMappedUnderLoad;
  if (timer_.choose(index, batch, slot.submitted)) most_mapped = 0;

  fill_table(index);
  upload(index, most_mapped);
  place_rows(index, most_mapped);
  timer_.begin(index, Phase::compute, compute_.get());
  slot.plan().launch(slot.table, *batch.jobs.front(), compute_.get());
  timer_.end(index, Phase::compute, compute_.get());
  if (!slot.downloads.empty()) download(index);
}

bool LaneRunner::finished(std::size_t index) {
  Slot& slot = slots_[index];
  const bool done =
      std::atomic_ref(slot.mailbox.sequence).load(std::memory_order_acquire) == slot.table.sequence &&
      (slot.downloads.empty() || has_happened(slot.downloaded)) && timer_.collect(index, slot.batch->times);
  const TimePoint now = Clock::now();
  const Clock::duration waited = now - std::max(slot.submitted, last_finished_);
  if (done) {
    slot.plan().collect(slot.table, slot.mailbox, slot.batch->jobs);
    slot.batch->busy = waited;
    if (slot.batch->alone) slot.batch->times.compute = {slot.submitted, now};
    samples_in_flight_ -= samples_of(*slot.batch);
    last_finished_ = now;
    return true;
  }
  if (waited < kSuspiciouslyLate) return false;
  check_health();
  if (waited > kHung + std::chrono::microseconds(samples_in_flight_)) {
    throw Error(ErrorCode::backend_failed, "the card has not finished a batch in over 10 s");
  }
  return false;
}

void LaneRunner::upload_head(const Head& head) {
  auto& state = static_cast<GpuStreamState&>(head.stream);
  if (!state.wants(head)) return;
  device_.select();
  const Device::ShareLock share(device_);
  state.upload_head(head, upload_.get());
  record(head_uploaded_, upload_.get());
}

void LaneRunner::warm_up() {
  if (std::exchange(sequence_at_warm_up_, sequence_) == sequence_) return;
  device_.select();
  const Device::ShareLock share(device_);
  empty_node_.give({});
  empty_graph_.launch(compute_.get());
}

void LaneRunner::check_health() {
  device_.select();
  const Device::ShareLock share(device_);
  const CUresult status = cuStreamQuery(compute_.get());
  if (status != CUDA_ERROR_NOT_READY) check(status, "compute on the card");
}

void LaneRunner::fill_table(std::size_t index) {
  Slot& slot = slots_[index];
  const Recipe& recipe = slot.plan().recipe;
  JobTable& table = slot.table;
  table.sequence = ++sequence_;
  table.mailbox = as<Mailbox>(slot.pinned_mailbox);
  table.reports = slot.plan().reports(index);
  table.count = slot.batch->jobs.size();
  table.products = recipe.chains.size();
  table.filter = slot.batch->jobs.front()->filter;
  DeviceJob* entry = std::data(table.jobs);
  for (std::size_t product = 0; product < table.products; ++product) {
    Tally& tally = table.tallies[product] = {};
    table.frames = 0;
    for (const Job* job : slot.batch->jobs) {
      const Part& part = job->parts[product];
      *entry = {.state = state_of(*job).state_of(*job, product),
                .scale = part.scale,
                .span = part.span,
                .band = part.band,
                .first_frame = table.frames,
                .first_row = tally.rows};
      // The frame stages read this from the first product's entry, even if that product sits the job out.
      entry++->span.repeated_samples = job->repeated_samples;
      table.frames += job->frames;
      tally.rows += part.span.rows_touched(recipe.chains[product]->framing.average);
      tally.widest_band = std::max(tally.widest_band, part.band.count);
    }
  }
}

void LaneRunner::upload(std::size_t index, std::uint64_t most_mapped) {
  Slot& slot = slots_[index];
  bool copying = false;
  for (std::uint32_t i = 0; i < slot.table.count; ++i) {
    const Job& job = *slot.batch->jobs[i];
    GpuStreamState& state = state_of(job);
    if (state.take_head()) await(head_uploaded_, compute_);
    const bool may_map = most_mapped > 0 && !state.shares_input() && !slot.plan().needs_input_on_card();
    if (job.frames == 0 || (may_map && job.frames * state.mapped_frame_bytes(job) <= most_mapped)) {
      slot.table.jobs[i].input = state.mapped_input(job);
      continue;
    }
    if (!state.has_awaited(job)) {
      if (!std::exchange(copying, true)) timer_.begin(index, Phase::h2d, upload_.get());
      state.upload(job, upload_.get());
    }
    slot.table.jobs[i].input = state.uploaded_input(job);
  }
  if (!copying) return;
  timer_.end(index, Phase::h2d, upload_.get());
  hand_on(slot.uploaded, upload_, compute_);
  for (const Job* job : slot.batch->jobs) {
    if (state_of(*job).shares_input() && job->frames > 0) state_of(*job).upload_ahead(*job, upload_.get());
  }
}

void LaneRunner::place_rows(std::size_t index, std::uint64_t most_mapped) {
  Slot& slot = slots_[index];
  slot.downloads.clear();
  std::byte* staged = slot.plan().staging(index);
  DeviceJob* entry = std::data(slot.table.jobs);
  for (std::size_t product = 0; product < slot.table.products; ++product) {
    for (const Job* job : slot.batch->jobs) {
      const Part& part = job->parts[product];
      const std::uint64_t bytes = part.span.rows * part.row_bytes;
      if (bytes > 0 && part.on_card) {
        entry++->output = part.output;
        continue;
      }
      if (bytes <= most_mapped) {
        entry++->output = bytes > 0 ? state_of(*job).mapped_output(*job, product) : nullptr;
        continue;
      }
      entry++->output = staged;
      slot.downloads.push_back({part.output, staged, bytes});
      staged += slot.table.products > 1 ? (bytes + kPieceBytes - 1) / kPieceBytes * kPieceBytes : bytes;
    }
  }
}

void LaneRunner::download(std::size_t index) {
  const Slot& slot = slots_[index];
  hand_on(slot.computed, compute_, download_);
  timer_.begin(index, Phase::d2h, download_.get());
  for (const Download& rows : slot.downloads) {
    check(cudaMemcpyAsync(rows.target, rows.source, rows.bytes, cudaMemcpyDeviceToHost, download_.get()),
          "download rows");
  }
  timer_.end(index, Phase::d2h, download_.get());
  record(slot.downloaded, download_.get());
}

}  // namespace fftd::gpu
