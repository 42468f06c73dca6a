#pragma once

#include <optional>

#include "common/clock.hpp"

namespace fftd::server {

/// Whether the data thread should spin for more work or sleep. Waking takes as long as the GPU takes for a
/// block, so it spins while work keeps coming within 2 ms, and stops when that was in vain. Where rarer work
/// comes at a steady pace, it spins around the time when the next is due.
class SpinPolicy {
 public:
  explicit SpinPolicy(bool enabled) : enabled_(enabled) {}

  void note_work(TimePoint now) {
    const bool ends_pause = now - last_work_ >= kLongSpin;
    if (ends_pause) note_beat(now);
    if (slept_) worthwhile_ = !ends_pause;
    slept_ = false;
    last_work_ = now;
  }
  void note_sleep() { slept_ = true; }

  [[nodiscard]] bool should_spin(TimePoint now) const {
    return enabled_ && (now - last_work_ < (worthwhile_ ? kLongSpin : kShortSpin) ||
                        (is_steady_ && std::chrono::abs(now - last_beat_ - period_) <= margin()));
  }

  /// When a sleep that begins now should end, if work is expected.
  [[nodiscard]] std::optional<TimePoint> time_to_wake(TimePoint now) const {
    const TimePoint time = last_beat_ + period_ - margin();
    return enabled_ && is_steady_ && time > now ? std::optional(time) : std::nullopt;
  }

 private:
  static constexpr std::chrono::microseconds kLongSpin{2000};
  static constexpr std::chrono::microseconds kShortSpin{50};

  /// Work that follows a pause is a beat.
  void note_beat(TimePoint now) {
    is_steady_ = std::chrono::abs(now - last_beat_ - period_) <= margin();
    period_ = now - last_beat_;
    last_beat_ = now;
  }
  /// It covers the thread's own waking, and the jitter of a sender's timer.
  [[nodiscard]] Clock::duration margin() const { return std::chrono::microseconds(300) + period_ / 1000; }

  bool enabled_;
  bool worthwhile_ = true;
  bool slept_ = false;
  TimePoint last_work_;

  TimePoint last_beat_;
  Clock::duration period_{};
  bool is_steady_ = false;
};

}  // namespace fftd::server
