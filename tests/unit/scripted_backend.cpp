#include "tests/unit/scripted_backend.hpp"

#include <algorithm>
#include <cstring>
#include <random>

namespace fftd::test {
namespace {

struct OpenRow final : StreamState {
  explicit OpenRow(std::function<void()> freeing) : on_free(std::move(freeing)) {}
  ~OpenRow() override {
    if (on_free) on_free();
  }

  std::function<void()> on_free;
  std::uint64_t frames = 0;
  std::uint64_t sum = 0;
};

void require(bool condition, const char* rule) {
  if (!condition) throw std::logic_error(std::string("the engine broke a rule: ") + rule);
}

void compute(const Transform& transform, Job& job) {
  auto& open = dynamic_cast<OpenRow&>(*job.stream);
  require(open.frames == job.span.carried, "a job carries the frames of the open row");
  std::uint32_t rows = 0;
  const auto end_row = [&] {
    std::memcpy(job.output + rows++ * transform.row_bytes(job.band.count), &open.sum, sizeof open.sum);
    open.frames = open.sum = 0;
  };
  for (std::uint64_t frame = 0; frame < job.span.frames; ++frame) {
    const std::byte* first = job.input + frame * transform.hop * transform.sample_bytes();
    open.sum += fingerprint({first, transform.frame_bytes()});
    const std::uint64_t after_first = std::min(transform.hop, transform.frame_samples());
    job.clipped += frame == 0 ? transform.frame_samples() - job.span.repeated_samples : after_first;
    if (++open.frames == transform.average) end_row();
  }
  if (job.span.frames == 0) end_row();
  require(rows == job.span.rows, "a job has room for the rows that it completes");
}

}  // namespace

std::uint64_t fingerprint(std::span<const std::byte> frame) {
  return std::hash<std::string_view>()({reinterpret_cast<const char*>(frame.data()), frame.size()});
}

std::uint64_t fingerprint_in(const Received& result, std::size_t row) {
  std::uint64_t sum = 0;
  std::memcpy(&sum, &result.bytes.at(row * result.bytes.size() / result.rows), sizeof sum);
  return sum;
}

std::span<const std::byte> random_bytes() {
  static const std::vector<std::uint64_t> words = [] {
    std::vector<std::uint64_t> made(2 * kMiB);
    std::ranges::generate(made, std::mt19937_64(1));
    return made;
  }();
  return std::as_bytes(std::span(words));
}

std::shared_ptr<Plan> ScriptedBackend::make_plan(const Transform& transform, PlanEffort) {
  auto plan = std::make_shared<Plan>(transform, WindowSums{1, 1});
  plan->max_frames = 8;
  plan->max_jobs = 6;
  if (on_plan) on_plan(*plan);
  return plan;
}

std::unique_ptr<StreamState> ScriptedBackend::attach(const Plan&, const MirroredRing&, const MirroredRing&) {
  return std::make_unique<OpenRow>(on_free);
}

void ScriptedBackend::submit(std::size_t slot, Batch& batch) {
  const Plan& plan = *batch.plan;
  require(std::ranges::count(flights_, slot, &Flight::slot) == 0, "a slot holds one batch");
  require(batch.frames <= plan.max_frames && batch.jobs.size() <= plan.max_jobs, "a batch fits its plan");
  for (const Job* job : batch.jobs) {
    require(std::ranges::count(batch.jobs, job->stream, &Job::stream) == 1,
            "a stream has one job in a batch");
    std::memset(job->output, 0xee, job->span.rows * plan.transform.row_bytes(job->band.count));
  }
  if (fault == Fault::at_submit) throw Error(ErrorCode::backend_failed, "the card fell off the bus");
  submissions.push_back({batch.jobs.size(), batch.frames, batch.alone});
  flights_.push_back({slot, &batch});
}

void ScriptedBackend::finish(std::size_t older) {
  for (std::size_t index = 0; index <= older; ++index) {
    Flight& flight = flights_.at(index);
    const Transform& transform = flight.batch->plan->transform;
    // An average takes its frames in order, whichever batch finishes first.
    if ((index < older && transform.average == 1) || std::exchange(flight.computed, true)) continue;
    for (Job* job : flight.batch->jobs) compute(transform, *job);
  }
  flights_.erase(flights_.begin() + static_cast<std::ptrdiff_t>(older));
  if (on_finish) on_finish();
}

bool ScriptedBackend::finished(std::size_t slot) {
  if (fault == Fault::at_finish) throw Error(ErrorCode::backend_failed, "the card fell off the bus");
  while (!stalled && !flights_.empty()) finish();
  return std::ranges::count(flights_, slot, &Flight::slot) == 0;
}

}  // namespace fftd::test
