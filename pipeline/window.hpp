#pragma once

#include <vector>

#include "config/settings.hpp"

namespace fftd {

struct WindowSums {
  double sum = 0;
  double sum_of_squares = 0;
};

struct WindowTable {
  /// One for each sample of a frame, as `scipy.signal.get_window` gives them. Empty when all are 1.
  std::vector<double> weights;
  WindowSums sums;
};

/// Throws `bad_settings` for a window that leaves no power to scale by.
WindowTable make_window(const Transform& transform);

}  // namespace fftd
