// Corrections for the converter. Unpacking adds a bias to each component, and may exchange I and Q.
#pragma once

#include <cmath>

#include "config/settings.hpp"

namespace fftd {

/// The bias that moves an unsigned format's zero. With `remove_dc`, minus the frame's mean takes its place.
inline double zero_bias(const Transform& transform) {
  if (!transform.front_end.unsigned_zero) return 0;
  return 1 - std::ldexp(*transform.front_end.unsigned_zero, 1 - 8 * transform.format.component_bytes);
}

/// Whether a frame is its samples times the window, and no more.
inline bool unpacks_plainly(const Transform& transform) {
  return transform.taps == 1 && transform.front_end == FrontEnd{};
}

}  // namespace fftd
