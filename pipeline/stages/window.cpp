#include "pipeline/stages/window.hpp"

#include <fmt/format.h>

#include <boost/math/special_functions/bessel.hpp>
#include <cmath>
#include <numbers>

#include "pipeline/stages/filter_bank.hpp"

namespace fftd {
namespace {

std::vector<double> cosine_terms(WindowShape shape) {
  switch (shape) {
    case WindowShape::hann: return {0.5, 0.5};
    case WindowShape::hamming: return {0.54, 0.46};
    case WindowShape::blackman: return {0.42, 0.5, 0.08};
    case WindowShape::blackmanharris: return {0.35875, 0.48829, 0.14128, 0.01168};
    case WindowShape::flattop: return {0.21557895, 0.41663158, 0.277263158, 0.083578947, 0.006947368};
    default: return {1};
  }
}

std::vector<double> window_weights(const Window& window, std::size_t length) {
  const double half_width = static_cast<double>(window.symmetric ? length - 1 : length) / 2;
  const std::vector<double> terms = cosine_terms(window.shape);
  const double kaiser_peak = boost::math::cyl_bessel_i(0, window.kaiser_beta);

  std::vector<double> weights(length);
  for (std::size_t n = 0; n < length; ++n) {
    const double offset = (static_cast<double>(n) - half_width) / half_width;  // from -1 to 1
    if (window.shape == WindowShape::kaiser) {
      weights[n] =
          boost::math::cyl_bessel_i(0, window.kaiser_beta * std::sqrt(1 - offset * offset)) / kaiser_peak;
      continue;
    }
    weights[n] = terms[0];
    for (std::size_t k = 1; k < terms.size(); ++k) {
      weights[n] += terms[k] * std::cos(static_cast<double>(k) * std::numbers::pi * offset);
    }
  }
  return weights;
}

WindowSums sums_of(const std::vector<double>& weights) {
  // Millions of terms would cost a double sum three of its digits.
  long double sum = 0;
  long double sum_of_squares = 0;
  for (const long double weight : weights) {
    sum += weight;
    sum_of_squares += weight * weight;
  }
  return {static_cast<double>(sum), static_cast<double>(sum_of_squares)};
}

}  // namespace

std::vector<double> frame_weights(const Transform& transform) {
  Window window = transform.window;
  if (transform.taps == 1) return window_weights(window, transform.size);
  window.symmetric = true;
  return prototype_filter(window_weights(window, transform.frame_samples()), transform.size);
}

WindowTable make_window(const Transform& transform) {
  if (is_unweighted(transform)) {
    const double length = transform.size;
    return {{}, {length, length}};
  }
  WindowTable table{frame_weights(transform), {}};
  table.sums = sums_of(table.weights);
  if (transform.output != Output::complex && std::abs(table.sums.sum) < 1e-12) {
    throw Error(ErrorCode::bad_settings,
                fmt::format("window is all zeros at size {}; expected a larger size or another window",
                            transform.size));
  }
  return table;
}

}  // namespace fftd
