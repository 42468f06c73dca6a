#include "pipeline/scheduler.hpp"

#include <algorithm>

namespace fftd {
namespace {

constexpr std::size_t kTimelineBatches = 48;

std::uint64_t bytes_moved(const Transform& transform, const Job& job) {
  const std::uint64_t samples = std::uint64_t{job.span.frames} * transform.size;
  return samples * transform.sample_bytes() + job.span.rows * transform.row_bytes(job.band.count);
}

}  // namespace

void Scheduler::remove(const Stream& stream) {
  std::erase_if(members_, [&](const Member& member) { return member.stream == &stream; });
}

bool Scheduler::collect(TimePoint now) {
  const std::size_t busy_before = busy_slots_;
  try {
    for (std::size_t index = 0; index < slots_.size() && busy(); ++index) {
      Slot& slot = slots_[index];
      if (slot.works.empty() || !backend_.finished(index)) continue;
      if (slot.batch.times.compute) {
        if (timeline_.size() == kTimelineBatches) timeline_.pop_front();
        timeline_.push_back({index, slot.batch.frames, slot.batch.times});
      }
      release(slot);
    }
  } catch (const Error& error) {
    fail(error, now);
  }
  return busy_slots_ != busy_before;
}

bool Scheduler::dispatch(TimePoint now) {
  bool dispatched = false;
  try {
    for (std::size_t index = 0; index < slots_.size(); ++index) {
      if (!slots_[index].works.empty()) continue;
      if (!fill(slots_[index], now)) break;
      dispatched = true;
      backend_.submit(index, slots_[index].batch);
    }
  } catch (const Error& error) {
    fail(error, now);
  }
  return dispatched;
}

void Scheduler::check_health(TimePoint now) {
  try {
    if (!failure_) backend_.check_health();
  } catch (const Error& error) {
    fail(error, now);
  }
}

bool Scheduler::has_room(const Plan& plan) const {
  const auto uses_plan = [&](const Slot& slot) { return !slot.works.empty() && slot.batch.plan == &plan; };
  return plan.max_batches > busy_slots_ || plan.max_batches > std::ranges::count_if(slots_, uses_plan);
}

bool Scheduler::fill(Slot& slot, TimePoint now) {
  ready_.clear();
  for (Member& member : members_) {
    if (member.stream->has_work() && has_room(member.stream->plan())) ready_.push_back(&member);
  }
  if (ready_.empty()) return false;
  std::ranges::sort(ready_, {}, &Member::served);
  served_floor_ = std::max(served_floor_, ready_.front()->served);

  Plan& plan = ready_.front()->stream->plan();
  Batch& batch = slot.batch;
  batch.plan = &plan;
  batch.jobs.clear();
  batch.frames = 0;
  batch.alone = !busy();
  batch.times = {};
  std::uint32_t room = plan.max_frames;
  for (Member* member : ready_) {
    if (room == 0 || batch.jobs.size() == plan.max_jobs) break;
    if (&member->stream->plan() != &plan) continue;
    Work& work = member->stream->take_work(room, now);
    slot.works.push_back(&work);
    batch.jobs.push_back(&work.job);
    batch.frames += work.job.span.frames;
    room -= std::max(work.job.span.frames, 1U);
    member->served =
        std::max(member->served, served_floor_) + static_cast<double>(bytes_moved(plan.transform, work.job));
  }
  ++busy_slots_;
  return true;
}

void Scheduler::release(Slot& slot) {
  for (Work* work : slot.works) {
    work->times = slot.batch.times;
    work->done = true;
  }
  slot.works.clear();
  --busy_slots_;
}

void Scheduler::fail(const Error& error, TimePoint now) {
  failure_ = Error(ErrorCode::backend_failed, error.what());
  for (const Member& member : members_) member.stream->fail(*failure_, now);
  for (Slot& slot : slots_) {
    if (!slot.works.empty()) release(slot);
  }
}

}  // namespace fftd
