#pragma once

#include <vector>

#include "config/settings.hpp"

namespace fftd {

struct WindowSums {
  double sum = 0;
  double sum_of_squares = 0;
};

struct WindowTable {
  /// Empty when all are 1.
  std::vector<double> weights;
  WindowSums sums;
};

inline bool is_unweighted(const Transform& transform) {
  return transform.window.shape == WindowShape::rect && transform.taps == 1;
}

/// One for each sample of a frame: the window as `scipy.signal.get_window` gives it, or the bank's filter.
std::vector<double> frame_weights(const Transform& transform);

/// Throws `bad_settings` for a window that leaves no power to scale by.
WindowTable make_window(const Transform& transform);

}  // namespace fftd
