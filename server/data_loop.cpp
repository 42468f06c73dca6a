#include "server/data_loop.hpp"

#include <algorithm>
#include <thread>

namespace fftd::server {
namespace {

constexpr auto kTidyInterval = std::chrono::milliseconds(250);
constexpr auto kRetryInterval = std::chrono::milliseconds(5);
/// While it is busy, the data thread looks this often at what is not data.
constexpr auto kGlanceInterval = std::chrono::milliseconds(1);
/// While it spins, it offers its core to other threads this often.
constexpr auto kYieldInterval = std::chrono::microseconds(10);

}  // namespace

// With few cores, spinning takes time from those who do the work.
DataLoop::DataLoop(Engine& engine, const Transports& transports, EventLoop& loop, Chores chores)
    : engine_(engine),
      transports_(transports),
      loop_(loop),
      chores_(std::move(chores)),
      spin_(usable_cores() >= 4) {}

bool DataLoop::turn(TimePoint now) {
  bool progressed = false;
  chores_.on_turn();
  for (const auto& transport : transports_) progressed |= transport->turn(now);
  progressed |= engine_.turn(Clock::now());
  if (progressed) spin_.note_work(now);
  return progressed;
}

void DataLoop::step() {
  const TimePoint now = Clock::now();
  if (now >= next_tidy_) {
    next_tidy_ = now + kTidyInterval;
    chores_.on_tidy(now);
    for (const auto& transport : transports_) transport->tidy(now);
  }
  const bool progressed = turn(now);
  if (!progressed && !engine_.needs_polling() && !should_spin(now)) {
    sleep();
  } else if (now >= next_glance_) {
    next_glance_ = now + kGlanceInterval;
    loop_.wait({});
  } else if (!progressed && now >= next_yield_) {
    next_yield_ = now + kYieldInterval;
    std::this_thread::yield();
  }
}

/// With no card, the workers need every core while they have batches.
bool DataLoop::should_spin(TimePoint now) const {
  return spin_.should_spin(now) && (engine_.backends().gpu || !engine_.has_batches_in_flight());
}

void DataLoop::step_for(Clock::duration duration) {
  for (const TimePoint end = Clock::now() + duration; Clock::now() < end;) step();
}

void DataLoop::sleep() {
  set_asleep(true);
  if (!turn(Clock::now()) && !engine_.needs_polling()) {
    const bool soon = short_sleeps_ || std::ranges::any_of(transports_, &Transport::has_backlog);
    spin_.note_sleep();
    const std::optional<TimePoint> alarm = spin_.time_to_wake(Clock::now());
    if (alarm) loop_.wake_at(*alarm);
    loop_.wait(soon ? kRetryInterval : kTidyInterval);
    if (const TimePoint now = Clock::now(); alarm && now >= *alarm) {
      set_asleep(false);
      if (!turn(now)) engine_.warm_up(now);
    }
  }
  set_asleep(false);
}

void DataLoop::set_asleep(bool asleep) {
  asleep ? loop_.waker().arm() : loop_.waker().disarm();
  for (const auto& transport : transports_) transport->set_asleep(asleep);
}

}  // namespace fftd::server
