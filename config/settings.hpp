// A stream's settings. One table defines them for YAML, `open`, flags and the reference page.
#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <variant>

#include "config/sample_format.hpp"
#include "config/scalars.hpp"

namespace fftd {

enum class Precision : std::uint8_t { float32, float64 };
enum class Direction : std::uint8_t { forward, inverse };
enum class WindowShape : std::uint8_t { rect, hann, hamming, blackman, blackmanharris, flattop, kaiser };
enum class Detector : std::uint8_t { mean, max, min };
enum class BackendChoice : std::uint8_t { automatic, gpu, cpu };
enum class Overflow : std::uint8_t { block, drop };

constexpr Names<2> names_of(Precision) { return {"single", "double"}; }
constexpr Names<2> names_of(Direction) { return {"forward", "inverse"}; }
constexpr Names<7> names_of(WindowShape) {
  return {"rect", "hann", "hamming", "blackman", "blackmanharris", "flattop", "kaiser:BETA"};
}
constexpr Names<3> names_of(Detector) { return {"mean", "max", "min"}; }
constexpr Names<3> names_of(BackendChoice) { return {"auto", "gpu", "cpu"}; }
constexpr Names<2> names_of(Overflow) { return {"block", "drop"}; }

struct Window {
  WindowShape shape = WindowShape::rect;
  double kaiser_beta = 0;
  bool symmetric = false;

  auto operator<=>(const Window&) const = default;
};

/// Corrections for the converter, made while unpacking.
struct FrontEnd {
  /// The code of an unsigned format that stands for zero. Empty: half of full scale.
  std::optional<double> unsigned_zero;
  bool remove_dc = false;
  bool swap_iq = false;

  auto operator<=>(const FrontEnd&) const = default;
};

struct Detection {
  /// Empty: off.
  std::optional<double> threshold_db;
  std::uint32_t neighbours = 64;
  std::uint32_t max_events = 64;

  auto operator<=>(const Detection&) const = default;
};

/// Absolute Hz, inclusive.
struct Band {
  double low = 0;
  double high = 0;

  bool operator==(const Band&) const = default;
};

/// `average: all`. No run of samples holds this many frames, so a row ends only at a break.
constexpr std::uint64_t kAverageAll = std::uint64_t{1} << 62U;

/// The settings that decide the arithmetic. Streams with equal ones share a plan, and batches.
struct Transform {
  SampleFormat format;
  std::uint32_t channels = 1;
  std::uint32_t size = 65536;
  Precision precision = Precision::float32;
  Direction direction = Direction::forward;
  Window window;
  std::uint64_t hop = 65536;
  Output output = Output::complex;
  std::uint64_t average = 1;
  Detector detector = Detector::mean;
  bool db = false;
  bool shift = false;
  std::uint32_t taps = 1;
  std::uint32_t pool = 1;
  FrontEnd front_end;
  Detection detection;
  /// False: events alone.
  bool rows = true;

  /// One sample of every channel.
  [[nodiscard]] std::uint64_t sample_bytes() const { return std::uint64_t{format.bytes()} * channels; }
  [[nodiscard]] std::uint64_t frame_samples() const { return std::uint64_t{size} * taps; }
  [[nodiscard]] std::uint64_t frame_bytes() const { return sample_bytes() * frame_samples(); }
  /// The input that one or more consecutive frames lie in.
  [[nodiscard]] std::uint64_t span_bytes(std::uint64_t frames) const {
    return frame_bytes() + (frames - 1) * hop * sample_bytes();
  }
  [[nodiscard]] std::uint32_t real_bytes() const { return precision == Precision::float32 ? 4 : 8; }
  [[nodiscard]] std::uint32_t bins() const { return format.complex ? size : size / 2 + 1; }
  [[nodiscard]] std::uint64_t spectrum_values() const { return std::uint64_t{channels} * bins(); }
  /// The values in one channel of a row whose band has `band_bins` bins.
  [[nodiscard]] std::uint32_t row_bins(std::uint32_t band_bins) const {
    return rows ? (band_bins + pool - 1) / pool : 0;
  }
  [[nodiscard]] std::uint64_t row_bytes(std::uint32_t band_bins) const {
    return std::uint64_t{channels} * row_bins(band_bins) * real_bytes() * (output == Output::complex ? 2 : 1);
  }
  [[nodiscard]] std::uint64_t widest_row_bytes() const { return row_bytes(bins()); }
  [[nodiscard]] bool detects() const { return detection.threshold_db.has_value(); }
  [[nodiscard]] bool shifts() const { return shift && format.complex && direction == Direction::forward; }

  auto operator<=>(const Transform&) const = default;
};

constexpr double kLowestRate = 1e-18;
constexpr double kHighestRate = 1e18;

struct Settings {
  Transform transform;
  double sample_rate = 1;
  double center_frequency = 0;
  /// Empty: every bin.
  std::optional<Band> band;
  double gain_db = 0;
  /// Kept as given, so that a client which overrides `size` keeps the fraction. Empty when `hop` was given.
  std::optional<double> overlap = 0.0;
  /// Empty: the engine's.
  std::optional<BackendChoice> backend;
  bool reply = true;
  bool publish = false;
  Overflow overflow = Overflow::block;
  std::optional<std::chrono::nanoseconds> deadline;

  bool operator==(const Settings&) const = default;
};

/// Settings by name, each as it would be typed in YAML.
using SettingValues = std::map<std::string, std::string>;

/// A typed value for JSON and YAML. Empty where the setting does not apply or is left to the engine.
using SettingValue = std::variant<std::monostate, bool, std::uint64_t, double, std::string, Band>;

struct SettingDefinition {
  std::string_view name;
  std::string_view default_text;
  std::string_view help;
  void (*parse)(Settings& settings, std::string_view text);
  SettingValue (*value)(const Settings& settings);
};

std::span<const SettingDefinition> setting_definitions();

class BadSetting : public std::invalid_argument {
 public:
  BadSetting(std::string key, const std::string& message) : invalid_argument(message), key_(std::move(key)) {}
  [[nodiscard]] const std::string& key() const { return key_; }

 private:
  std::string key_;
};

/// Lays `values` over `base` and checks the outcome as a whole. Throws BadSetting.
Settings resolve_settings(const SettingValues& values, Settings base = {});

/// Throws BadSetting if a client's stream would send its results nowhere.
void require_destination(const Settings& settings);

std::string to_text(const SettingValue& value);

}  // namespace fftd
