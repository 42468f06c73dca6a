// Signals and their spectra, in plain long-double arithmetic that shares no code with fftd.
#pragma once

#include <complex>
#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

namespace reference {

using Complex = std::complex<long double>;
/// Settings as a user would type them. `format` and `size` must be there.
using Settings = std::map<std::string, std::string>;

/// Components as they lie in a stream, with 1 for full scale.
using Signal = std::vector<double>;

/// Seeded noise of nearly full scale, for `samples` of every channel.
Signal noise(const Settings& settings, std::size_t samples, unsigned seed = 1);

/// The signal's bytes. The signal is rounded to what they hold.
std::vector<std::byte> pack(const Settings& settings, Signal& signal);

struct Row {
  std::uint64_t sample_index = 0;
  std::uint64_t good_frames = 0;
  std::uint64_t bad_frames = 0;
  /// The bins of each channel. Power is linear even with `db`.
  std::vector<std::vector<Complex>> channels;
};

std::vector<Row> rows_of(const Settings& settings, const Signal& signal);

/// The L2 norm of the difference, relative to that of `expected` unless that is zero.
double relative_error(std::span<const Complex> actual, std::span<const Complex> expected);

}  // namespace reference
