#include "pipeline/stages/filter_bank.hpp"

#include <cmath>
#include <numbers>

namespace fftd {

std::vector<double> prototype_filter(std::vector<double> window, std::uint32_t size) {
  const double centre = static_cast<double>(window.size() - 1) / 2;
  for (std::size_t n = 0; n < window.size(); ++n) {
    const double angle = std::numbers::pi * ((static_cast<double>(n) - centre) / size);
    if (angle != 0) window[n] *= std::sin(angle) / angle;
  }
  return window;
}

}  // namespace fftd
