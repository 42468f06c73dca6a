#include "pipeline/scheduler.hpp"

#include <algorithm>

namespace fftd {
namespace {

constexpr std::size_t kTimelineBatches = 48;
/// How long a batch may take where no short frame can be waiting behind it.
constexpr Clock::duration kLongBatch = std::chrono::milliseconds(20);

}  // namespace

Scheduler::Scheduler(Backend& backend) : backend_(backend) {
  std::size_t number = 0;
  for (Queue& queue : queues_) {
    queue.slots.resize(backend.slots());
    for (Slot& slot : queue.slots) slot.number = number++;
  }
}

void Scheduler::remove(const Stream& stream) { std::erase(queue_of(stream).members, &stream); }

bool Scheduler::collect(TimePoint now) {
  bool collected = false;
  try {
    for (Queue& queue : queues_) {
      for (Slot& slot : queue.slots) {
        if (queue.busy_slots == 0) break;
        if (slot.tickets.empty() || !backend_.finished(slot.number)) continue;
        if (slot.batch.times.compute) {
          if (timeline_.size() == kTimelineBatches) timeline_.pop_front();
          timeline_.push_back({slot.number, slot.batch.frames, slot.batch.times});
        }
        release(queue, slot);
        collected = true;
      }
    }
  } catch (const Error& error) {
    fail(error, now);
    return true;
  }
  return collected;
}

bool Scheduler::dispatch(std::span<Stream* const> stirred, TimePoint now) {
  bool dispatched = false;
  try {
    for (Queue& queue : queues_) {
      for (Slot& slot : queue.slots) {
        if (!slot.tickets.empty()) continue;
        if (!fill(queue, slot, stirred, now)) break;
        dispatched = true;
        backend_.submit(slot.number, slot.batch);
      }
    }
  } catch (const Error& error) {
    fail(error, now);
  }
  return dispatched;
}

void Scheduler::offer_heads(std::span<Stream* const> stirred, TimePoint now) {
  if (busy() || failure_) return;
  try {
    for (const Stream* stream : stirred) {
      if (&stream->backend() != &backend_) continue;
      if (const std::optional<Head> head = stream->head()) backend_.offer(*head);
    }
  } catch (const Error& error) {
    fail(error, now);
  }
}

void Scheduler::warm_up(TimePoint now) {
  try {
    if (!failure_) backend_.warm_up();
  } catch (const Error& error) {
    fail(error, now);
  }
}

void Scheduler::check_health(TimePoint now) {
  try {
    if (!failure_) backend_.check_health();
  } catch (const Error& error) {
    fail(error, now);
  }
}

Clock::duration Scheduler::longest_batch(const Queue& queue) const {
  return &queue == queues_.data() && queue.members.size() > 1 ? backend_.short_batch() : kLongBatch;
}

bool Scheduler::fill(Queue& queue, Slot& slot, std::span<Stream* const> stirred, TimePoint now) {
  if (queue.members.empty()) return false;
  const std::function<bool(const Plan&)> has_room = [&queue](const Plan& plan) {
    const auto uses_plan = [&](const Slot& other) {
      return !other.tickets.empty() && other.batch.plan == &plan;
    };
    return plan.max_batches > queue.busy_slots ||
           plan.max_batches > std::ranges::count_if(queue.slots, uses_plan);
  };
  ready_.clear();
  for (Stream* stream : stirred) {
    if (&stream->backend() != &backend_ || &queue_of(*stream) != &queue || stream->has_resident()) continue;
    if (Branch* branch = stream->next_branch(has_room)) ready_.push_back({stream, branch});
  }
  if (ready_.empty()) return false;
  std::ranges::sort(ready_, {}, [](const Ticket& ticket) { return ticket.stream->served; });
  queue.least_served = std::max(queue.least_served, ready_.front().stream->served);

  Plan& plan = ready_.front().branch->plan();
  Batch& batch = slot.batch;
  batch.plan = &plan;
  batch.jobs.clear();
  batch.frames = 0;
  batch.alone = queue.busy_slots == 0;
  batch.times = {};
  const bool is_busy = 2 * queue.busy_slots >= queue.slots.size();
  std::uint32_t room = std::max(plan.max_frames, is_busy ? plan.max_frames_when_busy : 0);
  for (Ticket& ticket : ready_) {
    if (room == 0 || batch.jobs.size() == plan.max_jobs) break;
    if (&ticket.branch->plan() != &plan) continue;
    const BatchSizer& sizer = ticket.branch->sizer();
    const std::uint32_t short_enough = sizer.frames_within(longest_batch(queue));
    if (short_enough <= batch.frames) continue;
    ticket.work = ticket.stream->take_work(*ticket.branch, std::min(room, short_enough - batch.frames), now);
    Job& job = ticket.work->job;
    batch.jobs.push_back(&job);
    batch.frames += job.frames;
    room -= std::max(job.frames, 1U);
    ticket.charged = sizer.expected(std::max(job.frames, 1U));
    ticket.stream->served = std::max(ticket.stream->served, queue.least_served) + ticket.charged;
    slot.tickets.push_back(std::move(ticket));
  }
  ++queue.busy_slots;
  return true;
}

void Scheduler::release(Queue& queue, Slot& slot) {
  const Batch& batch = slot.batch;
  for (const Ticket& ticket : slot.tickets) {
    Work& work = *ticket.work;
    work.times = batch.times;
    work.done = true;
    const Clock::duration took = ticket.branch->sizer().note(batch.frames, batch.busy, longest_batch(queue));
    ticket.stream->served +=
        took * std::max(work.job.frames, 1U) / std::max(batch.frames, 1U) - ticket.charged;
  }
  slot.tickets.clear();
  --queue.busy_slots;
}

void Scheduler::fail(const Error& error, TimePoint now) {
  failure_ = Error(ErrorCode::backend_failed, error.what());
  for (Queue& queue : queues_) {
    for (Stream* stream : queue.members) stream->fail(*failure_, now);
    for (Slot& slot : queue.slots) {
      if (!slot.tickets.empty()) release(queue, slot);
    }
  }
}

}  // namespace fftd
