#pragma once

#include "clients/fftctl/recordings/recording.hpp"

namespace fftd::fftctl {

struct SpectrumOptions {
  InputOptions input;
  std::vector<std::string> outputs;
  /// A CSV file for every event, or empty.
  std::string events;
  /// Empty: the engine runs in this process.
  std::string server;
  std::uint32_t peaks = 5;
  std::uint32_t plot_channel = 0;
  bool json = false;
};

int run_spectrum(const SpectrumOptions& options);

}  // namespace fftd::fftctl
