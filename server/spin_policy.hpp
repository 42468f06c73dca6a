#pragma once

#include "common/clock.hpp"

namespace fftd::server {

/// Whether the data thread should spin for more work or sleep. Waking takes as long as the GPU takes for a
/// block, so it spins while work keeps coming within 2 ms, and stops when that was in vain.
class SpinPolicy {
 public:
  explicit SpinPolicy(bool enabled) : enabled_(enabled) {}

  void note_work(TimePoint now) {
    if (slept_) worthwhile_ = now - last_work_ < kLongSpin;
    slept_ = false;
    last_work_ = now;
  }
  void note_sleep() { slept_ = true; }

  [[nodiscard]] bool should_spin(TimePoint now) const {
    return enabled_ && now - last_work_ < (worthwhile_ ? kLongSpin : kShortSpin);
  }

 private:
  static constexpr std::chrono::microseconds kLongSpin{2000};
  static constexpr std::chrono::microseconds kShortSpin{50};

  bool enabled_;
  bool worthwhile_ = true;
  bool slept_ = false;
  TimePoint last_work_;
};

}  // namespace fftd::server
