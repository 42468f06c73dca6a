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

/// Also null and false, which is what programs send for "none".
bool is_unset(Text text, Text default_text) {
  const std::string word = lower_case(text);
  return word == default_text || word == "null" || word == "false";
}

/// `[low, high]`, with or without the brackets.
void parse_band(Settings& settings, Text text) {
  constexpr Text kExpected = "all, or [low, high] in Hz with low at most high, such as [88e6, 108e6]";
  settings.band.reset();
  if (is_unset(text, "all")) return;
  if (text.starts_with('[') && text.ends_with(']')) text = text.substr(1, text.size() - 2);
  const auto edge = [&](Text number) {
    number.remove_prefix(std::min(number.find_first_not_of(' '), number.size()));
    return parse_real(number.substr(0, number.find_last_not_of(' ') + 1), kExpected);
  };
  const std::size_t comma = text.find(',');
  if (comma == Text::npos) throw Expected(std::string(kExpected));
  settings.band = {edge(text.substr(0, comma)), edge(text.substr(comma + 1))};
  if (settings.band->low > settings.band->high) throw Expected(std::string(kExpected));
}

std::optional<double> parse_optional(Text text, Text unset, double least, double most, Text expected) {
  if (is_unset(text, unset)) return std::nullopt;
  return parse_between(text, least, most, expected);
}

SettingValue value_or_word(const std::optional<double>& value, Text word) {
  return value ? SettingValue(*value) : std::string(word);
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
       s.deadline = is_unset(text, "none") ? std::nullopt : std::optional(parse_duration(text));
     },
     [](const Settings& s) -> SettingValue { return s.deadline ? format_duration(*s.deadline) : "none"; }},
    {"taps", "1", "above 1, a polyphase filter bank whose frames span taps * size samples; up to 1024",
     [](Settings& s, Text text) { s.transform.taps = parse_whole(text, 1, 1024); },
     [](const Settings& s) -> SettingValue { return std::uint64_t{s.transform.taps}; }},
    {"band", "all", "[low, high] in Hz: only the bins whose centres lie within; forces shift", parse_band,
     [](const Settings& s) { return s.band ? SettingValue(*s.band) : std::string("all"); }},
    {"pool", "1", "neighbouring bins of power or psd that become one, by detector; forces shift",
     [](Settings& s, Text text) { s.transform.pool = parse_whole(text, 1, 1U << 24U); },
     [](const Settings& s) -> SettingValue { return std::uint64_t{s.transform.pool}; }},
    {"detect", "off", "dB above the local noise floor at which a peak of power or psd is an event",
     [](Settings& s, Text text) {
       s.transform.detection.threshold_db = parse_optional(text, "off", 0, 300, "off, or dB from 0 to 300");
     },
     [](const Settings& s) { return value_or_word(s.transform.detection.threshold_db, "off"); }},
    {"detect_bins", "64", "the neighbours whose median is that floor, half on each side; even, 2 to 1024",
     [](Settings& s, Text text) {
       s.transform.detection.neighbours = parse_whole(text, 2, 1024);
       if (s.transform.detection.neighbours % 2 != 0) throw Expected("an even number, half for each side");
     },
     [](const Settings& s) -> SettingValue { return std::uint64_t{s.transform.detection.neighbours}; }},
    {"max_events", "64", "the strongest events of a row that are kept, 1 to 4096; the rest are counted",
     [](Settings& s, Text text) { s.transform.detection.max_events = parse_whole(text, 1, 4096); },
     [](const Settings& s) -> SettingValue { return std::uint64_t{s.transform.detection.max_events}; }},
    {"rows", "true", "false sends the events of detect alone",
     [](Settings& s, Text text) { s.transform.rows = parse_bool(text); },
     [](const Settings& s) -> SettingValue { return s.transform.rows; }},
    {"unsigned_zero", "half", "the code of an unsigned format that stands for zero, such as 127.4",
     [](Settings& s, Text text) {
       s.transform.front_end.unsigned_zero =
           parse_optional(text, "half", 0, 0x1p32, "half, or a code such as 127.4");
     },
     [](const Settings& s) { return value_or_word(s.transform.front_end.unsigned_zero, "half"); }},
    {"remove_dc", "false", "subtract each frame's mean before the window",
     [](Settings& s, Text text) { s.transform.front_end.remove_dc = parse_bool(text); },
     [](const Settings& s) -> SettingValue { return s.transform.front_end.remove_dc; }},
    {"swap_iq", "false", "exchange I and Q, which mirrors the spectrum",
     [](Settings& s, Text text) { s.transform.front_end.swap_iq = parse_bool(text); },
     [](const Settings& s) -> SettingValue { return s.transform.front_end.swap_iq; }},
    {"gain_db", "0", "a calibration gain, added to every level",
     [](Settings& s, Text text) { s.gain_db = parse_between(text, -300, 300, "dB from -300 to 300"); },
     [](const Settings& s) -> SettingValue { return s.gain_db; }},
});

const SettingDefinition& definition_of(const std::string& name) {
  const auto* found = std::ranges::find(kDefinitions, name, &SettingDefinition::name);
  if (found != kDefinitions.end()) return *found;
  std::vector<Text> names;
  names.reserve(std::size(kDefinitions));
  for (const SettingDefinition& definition : kDefinitions) names.push_back(definition.name);
  throw BadSetting(
      name, fmt::format("{} is no setting; expected one of {}", printable(name), fmt::join(names, ", ")));
}

void refuse_if(bool ruled_out, const std::string& key, Text reason) {
  if (ruled_out) throw BadSetting(key, fmt::format("{} {}", key, reason));
}

void check_front_end(const FrontEnd& front_end, const SampleFormat& format) {
  refuse_if(front_end.swap_iq && !format.complex, "swap_iq",
            "needs a complex format, but format is " + format.name());
  if (!front_end.unsigned_zero) return;
  refuse_if(format.kind != NumberKind::unsigned_integer, "unsigned_zero",
            "needs an unsigned format, but format is " + format.name());
  const double highest_code = std::ldexp(1, 8 * format.component_bytes) - 1;
  refuse_if(*front_end.unsigned_zero > highest_code, "unsigned_zero",
            fmt::format("is beyond the codes of {}; expected at most {}", format.name(), highest_code));
}

void check_combination(const Settings& settings) {
  constexpr std::uint64_t kLongestFilter = std::uint64_t{1} << 26U;
  const Transform& transform = settings.transform;
  check_front_end(transform.front_end, transform.format);
  if (transform.output == Output::complex) {
    constexpr Text kNeedsPower = "needs output power or psd, but output is complex";
    refuse_if(transform.db, "db", kNeedsPower);
    refuse_if(transform.average != 1, "average", kNeedsPower);
    refuse_if(transform.detector != Detector::mean, "detector", kNeedsPower);
    refuse_if(transform.pool != 1, "pool", kNeedsPower);
    refuse_if(transform.detects(), "detect", kNeedsPower);
  }
  refuse_if(!transform.rows && !transform.detects(), "rows",
            "is false, which leaves no output unless detect is set");
  refuse_if(settings.band && transform.direction == Direction::inverse, "band",
            "needs direction forward, since an inverse row has no frequencies");
  refuse_if(transform.frame_samples() > kLongestFilter, "taps",
            fmt::format("times size is {}; expected at most {}", transform.frame_samples(), kLongestFilter));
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
  if (base.band || transform.pool > 1) transform.shift = true;
  check_combination(base);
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
        } else if constexpr (std::is_same_v<Value, Band>) {
          return fmt::format("[{}, {}]", held.low, held.high);
        } else {
          return fmt::format("{}", held);
        }
      },
      value);
}

}  // namespace fftd
