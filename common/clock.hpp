#pragma once

#include <chrono>
#include <cstdint>

namespace fftd {

using Clock = std::chrono::steady_clock;
using TimePoint = Clock::time_point;

inline std::int64_t nanoseconds_between(TimePoint from, TimePoint to) {
  return std::chrono::nanoseconds(to - from).count();
}

}  // namespace fftd
