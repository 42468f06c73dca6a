// Streams a tone that steps upwards to a daemon, and prints the strongest bin of each averaged spectrum.
// Usage: find_tone [ENDPOINT]
#include <algorithm>
#include <complex>
#include <cstdio>
#include <fftd/client.hpp>
#include <numbers>
#include <vector>

namespace {

std::vector<std::complex<float>> tone(double cycles_per_sample, std::size_t count) {
  std::vector<std::complex<float>> samples(count);
  for (std::size_t n = 0; n < count; ++n) {
    samples[n] = std::polar(0.5, 2 * std::numbers::pi * cycles_per_sample * static_cast<double>(n));
  }
  return samples;
}

void print_peaks(const fftd::Result& result) {
  for (std::size_t row = 0; row < result.rows; ++row) {
    const auto levels = result.values<float>().subspan(row * result.bins, result.bins);
    const auto peak = std::ranges::max_element(levels);
    std::printf("%.3f MHz  %.2f dB\n", result.frequency(peak - levels.begin()) / 1e6, *peak);
  }
}

}  // namespace

int main(int argc, char** argv) try {
  fftd::Client client(argc > 1 ? argv[1] : "tcp://127.0.0.1:5555");
  const fftd::SettingValues settings = {{"format", "cf32"},
                                        {"sample_rate", "2.048e6"},
                                        {"center_frequency", "100e6"},
                                        {"size", "4096"},
                                        {"window", "hann"},
                                        {"output", "power"},
                                        {"average", "8"},
                                        {"db", "true"}};
  fftd::Stream stream = client.open({.settings = settings}, {.on_result = print_peaks});
  for (const double offset_hz : {-250e3, 125e3, 500e3}) {
    const auto samples = tone(offset_hz / 2.048e6, 8 * 4096);
    stream.write(std::as_bytes(std::span(samples)));
  }
  stream.close();  // Waits for the last rows.
} catch (const fftd::Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
