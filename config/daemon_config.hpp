// The daemon's YAML file, as validated values.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "config/engine_config.hpp"

namespace fftd {

struct ListenConfig {
  std::vector<std::string> ingest = {"tcp://127.0.0.1:5555"};
  std::vector<std::string> publish = {"tcp://127.0.0.1:5556"};
  std::optional<std::string> monitor = "127.0.0.1:9555";
  std::optional<std::string> shared_memory;
};

struct SecurityConfig {
  /// Allows listening beyond loopback.
  bool open = false;
};

/// A `source` or a `sink`: a ZeroMQ socket that carries bare samples or bare rows.
struct BareSocketConfig {
  /// SUB or PUB, rather than PULL or PUSH.
  bool broadcast = false;
  bool bind = false;
  std::string endpoint;
  /// The frame before each message of a broadcast; none if empty.
  std::string key;
  /// Each message starts with GNU Radio's tag header.
  bool tags = false;
  /// What the header's offsets count. Empty: a source's samples, or a sink's rows.
  std::optional<std::uint64_t> item_bytes;
};

struct PipelineConfig {
  Settings settings;
  std::optional<BareSocketConfig> source;
  std::optional<BareSocketConfig> sink;
};

/// The pipeline's name for streams that were opened from settings alone.
constexpr std::string_view kAdhocPipeline = "adhoc";

struct DaemonConfig {
  ListenConfig listen;
  EngineConfig engine;
  Limits limits;
  SecurityConfig security;
  std::map<std::string, PipelineConfig> pipelines;
};

/// Its text starts with `FILE:LINE: `.
class ConfigError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

DaemonConfig load_config(const std::filesystem::path& file);
DaemonConfig parse_config(const std::string& yaml, const std::string& file_name);

/// YAML that names every value, and that parses back to the same configuration.
std::string to_yaml(const DaemonConfig& config);

}  // namespace fftd
