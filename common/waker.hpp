#pragma once

#include <atomic>

#include "common/descriptor.hpp"

namespace fftd {

/// Wakes the data thread. While that thread is awake, waking it costs no system call.
///
/// The sleeper arms, looks for work once more, polls `descriptor()` and disarms. Any other thread publishes
/// its work with a sequentially consistent store or under a mutex, and then calls `wake`.
class Waker {
 public:
  Waker();

  void wake();

  void arm() { armed_ = true; }
  void disarm() { armed_ = false; }
  [[nodiscard]] int descriptor() const { return event_.get(); }
  /// Call when the descriptor is readable.
  void clear();

 private:
  Descriptor event_;
  std::atomic<bool> armed_ = false;
};

}  // namespace fftd
