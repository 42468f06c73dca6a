#include "tests/unit/reference.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>
#include <optional>
#include <random>

namespace reference {
namespace {

using Bins = std::vector<Complex>;
/// A spectrum for each channel.
using Spectra = std::vector<Bins>;

constexpr long double kPi = std::numbers::pi_v<long double>;

struct Recipe {
  explicit Recipe(const Settings& given) : settings(given) {}

  [[nodiscard]] std::string text(const std::string& key, const std::string& otherwise = "") const {
    return settings.contains(key) ? settings.at(key) : otherwise;
  }

  const Settings& settings;
  std::string format = text("format");
  bool complex = format[0] == 'c';
  std::size_t components = complex ? 2 : 1;
  std::size_t channels = std::stoul(text("channels", "1"));
  std::size_t size = std::stoul(text("size"));
  std::size_t hop = std::stoul(text("hop", text("size")));
  std::size_t average = text("average") == "all" ? SIZE_MAX : std::stoul(text("average", "1"));
  std::string output = text("output", "complex");
  std::string detector = text("detector", "mean");
  bool inverse = text("direction") == "inverse";
  bool shift = text("shift") == "true" && complex && !inverse;
};

std::vector<long double> window_of(const Recipe& recipe) {
  const std::map<std::string, std::vector<long double>> cosine_sums = {
      {"rect", {1}}, {"hann", {0.5L, -0.5L}}, {"blackman", {0.42L, -0.5L, 0.08L}}};
  const auto& terms = cosine_sums.at(recipe.text("window", "rect"));
  std::vector<long double> window(recipe.size);
  for (std::size_t n = 0; n < recipe.size; ++n) {
    for (std::size_t k = 0; k < terms.size(); ++k) {
      window[n] += terms[k] * std::cos(2 * kPi * (k * n) / recipe.size);
    }
  }
  return window;
}

/// Halves an even length, and takes an odd one by the definition.
void fourier(const Complex* input, std::size_t stride, std::span<Complex> output, const Bins& roots) {
  const std::size_t length = output.size();
  if (length % 2 == 1) {
    for (std::size_t k = 0; k < length; ++k) {
      output[k] = input[0];
      for (std::size_t n = 1; n < length; ++n)
        output[k] += input[n * stride] * roots[k * n % length * stride];
    }
    return;
  }
  const std::size_t half = length / 2;
  fourier(input, 2 * stride, output.first(half), roots);
  fourier(input + stride, 2 * stride, output.last(half), roots);
  for (std::size_t k = 0; k < half; ++k) {
    const Complex odd = output[half + k] * roots[k * stride];
    output[half + k] = output[k] - odd;
    output[k] += odd;
  }
}

class Analyser {
 public:
  explicit Analyser(const Recipe& recipe) : recipe_(recipe), window_(window_of(recipe)) {
    for (std::size_t n = 0; n < recipe.size; ++n) {
      roots_.push_back(std::polar(1.0L, (recipe.inverse ? 2 : -2) * kPi * n / recipe.size));
    }
    long double sum = 0;
    long double sum_of_squares = 0;
    for (const long double weight : window_) {
      sum += weight;
      sum_of_squares += weight * weight;
    }
    power_scale_ = 1 / (recipe.output == "psd" ? std::stold(recipe.text("sample_rate", "1")) * sum_of_squares
                                               : sum * sum);
  }

  /// Empty if the frame is not finite.
  [[nodiscard]] std::optional<Spectra> spectra_of(std::span<const double> frame) const {
    if (!std::ranges::all_of(frame, [](double value) { return std::isfinite(value); })) return std::nullopt;
    Spectra spectra;
    Bins windowed(recipe_.size);
    for (std::size_t channel = 0; channel < recipe_.channels; ++channel) {
      for (std::size_t n = 0; n < recipe_.size; ++n) {
        const double* sample = &frame[(n * recipe_.channels + channel) * recipe_.components];
        windowed[n] = Complex(sample[0], recipe_.complex ? sample[1] : 0) * window_[n];
      }
      fourier(windowed.data(), 1, spectra.emplace_back(recipe_.size), roots_);
      finish(spectra.back());
    }
    return spectra;
  }

 private:
  void finish(Bins& bins) const {
    const std::size_t size = recipe_.size;
    if (!recipe_.complex) bins.resize(size / 2 + 1);
    for (std::size_t k = 0; k < bins.size(); ++k) {
      const bool has_mirror = !recipe_.complex && k != 0 && 2 * k != size;
      if (recipe_.output != "complex") bins[k] = std::norm(bins[k]) * power_scale_ * (has_mirror ? 2 : 1);
      if (recipe_.inverse) bins[k] /= size;
    }
    if (recipe_.shift) std::ranges::rotate(bins, bins.end() - static_cast<std::ptrdiff_t>(size / 2));
  }

  const Recipe& recipe_;
  std::vector<long double> window_;
  Bins roots_;
  long double power_scale_ = 1;
};

void add_frame(Row& row, const Spectra& spectra, const std::string& detector) {
  if (++row.good_frames == 1) {
    row.channels = spectra;
    return;
  }
  const bool mean = detector == "mean";
  const bool max = detector == "max";
  for (std::size_t channel = 0; channel < spectra.size(); ++channel) {
    for (std::size_t k = 0; k < spectra[channel].size(); ++k) {
      const long double old = row.channels[channel][k].real();
      const long double power = spectra[channel][k].real();
      const long double extreme = max ? std::max(old, power) : std::min(old, power);
      row.channels[channel][k] = mean ? old + (power - old) / row.good_frames : extreme;
    }
  }
}

/// Rounds `value` to the format, and gives its bits.
std::uint64_t quantise(double& value, char kind, int bits) {
  if (kind == 'f' && bits == 64) return std::bit_cast<std::uint64_t>(value);
  if (kind == 'f') {
    const auto narrow = static_cast<float>(value);
    value = narrow;
    return std::bit_cast<std::uint32_t>(narrow);
  }
  const std::int64_t full_scale = std::int64_t{1} << (bits - 1);
  const auto whole =
      std::clamp<std::int64_t>(std::llround(std::ldexp(value, bits - 1)), -full_scale, full_scale - 1);
  value = std::ldexp(whole, 1 - bits);
  return kind == 'u' ? whole + full_scale : whole;
}

}  // namespace

Signal noise(const Settings& settings, std::size_t samples, unsigned seed) {
  const Recipe recipe(settings);
  std::mt19937_64 random(seed);
  Signal signal(samples * recipe.channels * recipe.components);
  for (double& value : signal) value = std::uniform_real_distribution(-1.0, 1.0)(random);
  return signal;
}

std::vector<std::byte> pack(const Settings& settings, Signal& signal) {
  const std::string& format = settings.at("format");
  const int bits = std::stoi(format.substr(2));
  const bool big_endian = format.ends_with("_be");
  std::vector<std::byte> bytes;
  for (double& value : signal) {
    const std::uint64_t word = quantise(value, format[1], bits);
    for (int bit = 0; bit < bits; bit += 8) {
      bytes.push_back(static_cast<std::byte>(word >> (big_endian ? bits - 8 - bit : bit)));
    }
  }
  return bytes;
}

std::vector<Row> rows_of(const Settings& settings, const Signal& signal) {
  const Recipe recipe(settings);
  const Analyser analyser(recipe);
  const std::size_t width = recipe.channels * recipe.components;
  std::vector<Row> rows;
  for (std::size_t frame = 0; (frame * recipe.hop + recipe.size) * width <= signal.size(); ++frame) {
    const std::size_t start = frame * recipe.hop;
    if (frame % recipe.average == 0) rows.push_back({.sample_index = start});
    if (const auto spectra =
            analyser.spectra_of(std::span(signal).subspan(start * width, recipe.size * width))) {
      add_frame(rows.back(), *spectra, recipe.detector);
    } else {
      ++rows.back().bad_frames;
    }
  }
  return rows;
}

double relative_error(std::span<const Complex> actual, std::span<const Complex> expected) {
  long double error = 0;
  long double norm = 0;
  for (std::size_t k = 0; k < expected.size(); ++k) {
    error += std::norm(actual[k] - expected[k]);
    norm += std::norm(expected[k]);
  }
  return static_cast<double>(std::sqrt(norm == 0 ? error : error / norm));
}

}  // namespace reference
