// The input is the daemon's YAML file, with the settings of its pipelines.
#include "config/band.hpp"
#include "config/daemon_config.hpp"
#include "tests/fuzz/targets.hpp"

namespace fftd::fuzz {

void settings(std::string_view input) {
  // These keys would have the fuzzer read whatever path it made up.
  for (const std::string_view key : {"_file", "allowed_clients"}) {
    if (input.find(key) != std::string_view::npos) return;
  }
  DaemonConfig config;
  try {
    config = parse_config(std::string(input), "fuzz.yaml");
  } catch (const ConfigError& error) {
    require(std::string_view(error.what()).starts_with("fuzz.yaml:"), "a refusal names the file");
    return;
  }
  const std::string printed = to_yaml(config);
  require(to_yaml(parse_config(printed, "printed.yaml")) == printed, "what --check prints loads again");

  for (const auto& [name, pipeline] : config.pipelines) {
    const Settings& chosen = pipeline.settings;
    const BinRange band = bins_in_band(chosen, chosen.sample_rate, chosen.center_frequency);
    require(band.count == 0 || std::uint64_t{band.first} + band.count <= chosen.transform.bins(),
            "a band lies within the spectrum");
  }
}

}  // namespace fftd::fuzz
