#include "config/settings.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <vector>

namespace fftd {
namespace {

constexpr std::uint64_t kLongestStep = std::uint64_t{1} << 40U;
using Text = std::string_view;

template <class Enum>
SettingValue named(Enum value) {
  return std::string(name_of(value));
}

double parse_between(Text text, double least, double most, Text expected) {
  const double value = parse_real(text, expected);
  if (value < least || value > most) throw Expected(std::string(expected));
  return value;
}

void parse_window(Settings& settings, Text text) {
  constexpr Text kKaiser = "kaiser:";
  Window& window = settings.transform.window;
  if (lower_case(text).starts_with(kKaiser)) {
    window.shape = WindowShape::kaiser;
    window.kaiser_beta =
        parse_between(text.substr(kKaiser.size()), 0, 700, "kaiser:BETA with BETA from 0 to 700");
  } else {
    window.shape = parse_enum<WindowShape>(text);
    window.kaiser_beta = 0;
  }
}

SettingValue window_value(const Settings& settings) {
  const Window& window = settings.transform.window;
  return window.shape == WindowShape::kaiser ? fmt::format("kaiser:{}", window.kaiser_beta)
                                             : named(window.shape);
}

void parse_average(Settings& settings, Text text) {
  try {
    settings.transform.average = lower_case(text) == "all" ? kAverageAll : parse_whole(text, 1, kLongestStep);
  } catch (const Expected& expected) {
    throw Expected(fmt::format("all, or {}", expected.what()));
  }
}

constexpr auto kDefinitions = std::to_array<SettingDefinition>({
    {"format", "cf32_le",
     "c (complex) or r (real), then f32 f64 i32 i24 i16 u32 u16 with _le or _be, or i8 u8",
     [](Settings& s, Text text) { s.transform.format = SampleFormat::parse(text); },
     [](const Settings& s) -> SettingValue { return s.transform.format.name(); }},
    {"channels", "1", "channels, interleaved sample by sample; 1 to 1024",
     [](Settings& s, Text text) { s.transform.channels = parse_whole(text, 1, 1024); },
     [](const Settings& s) -> SettingValue { return std::uint64_t{s.transform.channels}; }},
    {"sample_rate", "1", "samples a second in each channel",
     [](Settings& s, Text text) {
       s.sample_rate =
           parse_between(text, kLowestRate, kHighestRate, "a rate in Hz from 1e-18 to 1e18, such as 2.4e6");
     },
     [](const Settings& s) -> SettingValue { return s.sample_rate; }},
    {"center_frequency", "0", "the frequency in Hz that DC stands for",
     [](Settings& s, Text text) {
       s.center_frequency = parse_real(text, "a frequency in Hz, such as 1090e6");
     },
     [](const Settings& s) -> SettingValue { return s.center_frequency; }},
    {"size", "65536", "samples in a frame; any length from 2 to 16777216",
     [](Settings& s, Text text) { s.transform.size = parse_whole(text, 2, 1U << 24U); },
     [](const Settings& s) -> SettingValue { return std::uint64_t{s.transform.size}; }},
    {"precision", "single", "single or double: of unpacking, arithmetic and output",
     [](Settings& s, Text text) { s.transform.precision = parse_enum<Precision>(text); },
     [](const Settings& s) { return named(s.transform.precision); }},
    {"direction", "forward", "forward, or inverse for complex input and output",
     [](Settings& s, Text text) { s.transform.direction = parse_enum<Direction>(text); },
     [](const Settings& s) { return named(s.transform.direction); }},
    {"window", "rect", "rect, hann, hamming, blackman, blackmanharris, flattop or kaiser:BETA", parse_window,
     window_value},
    {"window_symmetric", "false", "use the window's symmetric form instead of the periodic one",
     [](Settings& s, Text text) { s.transform.window.symmetric = parse_bool(text); },
     [](const Settings& s) -> SettingValue { return s.transform.window.symmetric; }},
    {"hop", "size", "samples from one frame to the next; 1 or more, and may exceed size",
     [](Settings& s, Text text) {
       s.transform.hop = parse_whole(text, 1, kLongestStep);
       s.overlap.reset();
     },
     [](const Settings& s) -> SettingValue { return s.transform.hop; }},
    {"overlap", "0", "instead of hop, the fraction that frames share: hop = size - floor(size * overlap)",
     [](Settings& s, Text text) {
       s.overlap =
           parse_between(text, 0, std::nextafter(1.0, 0.0), "a fraction from 0 to below 1, such as 0.5");
     },
     [](const Settings& s) { return s.overlap ? SettingValue(*s.overlap) : SettingValue(); }},
    {"output", "complex", "complex (the bins as they are), power, or psd (power per Hz)",
     [](Settings& s, Text text) { s.transform.output = parse_enum<Output>(text); },
     [](const Settings& s) { return named(s.transform.output); }},
    {"average", "1", "frames in a power or psd row, or all for one row per unbroken run of samples",
     parse_average,
     [](const Settings& s) {
       return s.transform.average == kAverageAll ? SettingValue(std::string("all")) : s.transform.average;
     }},
    {"detector", "mean", "mean, max or min over a row's frames, on linear power",
     [](Settings& s, Text text) { s.transform.detector = parse_enum<Detector>(text); },
     [](const Settings& s) { return named(s.transform.detector); }},
    {"db", "false", "give power or psd as 10 log10, floored at -300",
     [](Settings& s, Text text) { s.transform.db = parse_bool(text); },
     [](const Settings& s) -> SettingValue { return s.transform.db; }},
    {"shift", "false", "put the lowest frequency first; no effect on real input or inverse",
     [](Settings& s, Text text) { s.transform.shift = parse_bool(text); },
     [](const Settings& s) -> SettingValue { return s.transform.shift; }},
    {"backend", "the engine's", "gpu, cpu, or auto: the GPU where frames are large enough to gain",
     [](Settings& s, Text text) { s.backend = parse_enum<BackendChoice>(text); },
     [](const Settings& s) { return s.backend ? named(*s.backend) : SettingValue(); }},
    {"reply", "true", "send results to the sender",
     [](Settings& s, Text text) { s.reply = parse_bool(text); },
     [](const Settings& s) -> SettingValue { return s.reply; }},
    {"publish", "false", "send results to subscribers",
     [](Settings& s, Text text) { s.publish = parse_bool(text); },
     [](const Settings& s) -> SettingValue { return s.publish; }},
    {"overflow", "block", "when samples come too fast: block slows the sender, drop sheds the oldest",
     [](Settings& s, Text text) { s.overflow = parse_enum<Overflow>(text); },
     [](const Settings& s) { return named(s.overflow); }},
    {"deadline", "none", "a duration such as 2ms: later results are counted, and drop sheds older frames",
     [](Settings& s, Text text) {
       s.deadline =
           lower_case(text) == "none" || text == "null" ? std::nullopt : std::optional(parse_duration(text));
     },
     [](const Settings& s) -> SettingValue { return s.deadline ? format_duration(*s.deadline) : "none"; }},
});

const SettingDefinition& definition_of(const std::string& name) {
  const auto* found = std::ranges::find(kDefinitions, name, &SettingDefinition::name);
  if (found != kDefinitions.end()) return *found;
  std::vector<Text> names;
  for (const SettingDefinition& definition : kDefinitions) names.push_back(definition.name);
  throw BadSetting(
      name, fmt::format("{} is no setting; expected one of {}", printable(name), fmt::join(names, ", ")));
}

void check_combination(const Transform& transform) {
  const auto refuse_if = [](bool ruled_out, const std::string& key, Text reason) {
    if (ruled_out) throw BadSetting(key, fmt::format("{} {}", key, reason));
  };
  if (transform.output == Output::complex) {
    constexpr Text kNeedsPower = "needs output power or psd, but output is complex";
    refuse_if(transform.db, "db", kNeedsPower);
    refuse_if(transform.average != 1, "average", kNeedsPower);
    refuse_if(transform.detector != Detector::mean, "detector", kNeedsPower);
  }
  refuse_if(transform.direction == Direction::inverse &&
                (!transform.format.complex || transform.output != Output::complex),
            "direction", "is inverse, which needs a complex format and output complex");
  refuse_if(transform.average != kAverageAll && transform.average > kAverageAll / transform.hop, "average",
            "times hop is too large; expected at most 2^62 samples in a row");
}

}  // namespace

std::span<const SettingDefinition> setting_definitions() { return kDefinitions; }

Settings resolve_settings(const SettingValues& values, Settings base) {
  if (values.contains("hop") && values.contains("overlap")) {
    throw BadSetting("overlap", "hop and overlap are both given; expected one of them");
  }
  for (const auto& [name, text] : values) {
    try {
      definition_of(name).parse(base, text);
    } catch (const Expected& expected) {
      throw BadSetting(name, expected.complaint(name, text));
    }
  }
  Transform& transform = base.transform;
  if (base.overlap) {
    const auto shared = static_cast<std::uint64_t>(std::floor(transform.size * *base.overlap));
    transform.hop = std::max<std::uint64_t>(transform.size - shared, 1);
  }
  check_combination(transform);
  return base;
}

void require_destination(const Settings& settings) {
  if (!settings.reply && !settings.publish) {
    throw BadSetting("reply",
                     "reply and publish are both false, so results would go nowhere; expected one true");
  }
}

std::string to_text(const SettingValue& value) {
  return std::visit(
      []<class Value>(const Value& held) {
        if constexpr (std::is_same_v<Value, std::monostate>) {
          return std::string();
        } else {
          return fmt::format("{}", held);
        }
      },
      value);
}

}  // namespace fftd
