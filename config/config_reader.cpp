#include <fmt/format.h>

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <map>
#include <system_error>

#include "config/band.hpp"
#include "config/daemon_config.hpp"
#include "config/endpoint.hpp"
#include "config/security_reader.hpp"
#include "config/yaml_mapping.hpp"

namespace fftd {
namespace {

constexpr std::uint64_t kLargestFile = kMiB;
constexpr std::uint64_t kMostMemory = 16384 * kGiB;
constexpr Names<4> kListenKeys{"ingest", "publish", "monitor", "shared_memory"};

/// What can keep strangers from a listener.
enum class Guard : std::uint8_t { keys, token, none };

/// Checks each address that the daemon would listen on, against `security` and against the others.
class Listeners {
 public:
  explicit Listeners(const SecurityConfig& security) : security_(security) {}

  std::string add_endpoint(const YamlEntry& entry, Guard guard) {
    const ZmqEndpoint endpoint = entry.parse(parse_zmq_endpoint);
    if (endpoint.tcp) {
      add_address(entry, *endpoint.tcp, guard);
    } else {
      claim(entry, endpoint.text);
    }
    return endpoint.text;
  }

  void add_address(const YamlEntry& entry, const HostPort& address, Guard guard) {
    const bool guarded = (guard == Guard::keys && !security_.allowed_clients.empty()) ||
                         (guard == Guard::token && !security_.token.empty());
    if (!address.is_loopback() && !guarded && !security_.open) {
      constexpr Names<3> kRemedies{"security.key_file with the keys of allowed_clients, ",
                                   "security.token_file, ", ""};
      entry.refuse(
          fmt::format("{} is {}, which other hosts can reach; expected a loopback address, {}or "
                      "`security: {{open: true}}` to serve anyone",
                      entry.key(), printable(entry.text()), kRemedies.at(static_cast<std::size_t>(guard))));
    }
    if (address.port != 0) claim(entry, fmt::format("{}:{}", address.host, address.port));
  }

  void claim(const YamlEntry& entry, const std::string& address) {
    if (const auto [taken, is_new] = owners_.try_emplace(address, entry.key()); !is_new) {
      entry.refuse(fmt::format("{} is {}, which is taken by {}; expected an address of its own", entry.key(),
                               printable(entry.text()), taken->second));
    }
  }

  /// Claims the addresses of the listeners that the file leaves at their defaults.
  void claim_defaults(const std::vector<YamlEntry>& sections) {
    const auto listen = std::ranges::find(sections, "listen", &YamlEntry::key);
    const auto given = listen == sections.end() ? std::vector<YamlEntry>{} : listen->entries(kListenKeys);
    const auto claim_default = [&](const std::string& key, const std::string& address) {
      if (std::ranges::find(given, key, &YamlEntry::key) != given.end()) return;
      owners_.emplace(address.substr(address.rfind('/') + 1), "the default of listen." + key);
    };
    const ListenConfig defaults;
    claim_default("ingest", defaults.ingest.front());
    claim_default("publish", defaults.publish.front());
    claim_default("monitor", defaults.monitor.value_or(""));
  }

 private:
  const SecurityConfig& security_;
  std::map<std::string, std::string> owners_;
};

ListenConfig read_listen(const YamlEntry& section, Listeners& listeners) {
  ListenConfig listen;
  for (const YamlEntry& entry : section.entries(kListenKeys)) {
    if (entry.key() == "monitor") {
      listen.monitor = entry.is_null() ? std::nullopt : std::optional(entry.text());
      if (listen.monitor) listeners.add_address(entry, entry.parse(parse_host_port), Guard::token);
    } else if (entry.key() == "shared_memory") {
      if (entry.is_null()) continue;
      if (const std::string word = lower_case(entry.text()); word == "true" || word == "false") {
        entry.refuse(
            Expected("a socket's path, such as /run/fftd/shm, or null").complaint(entry.key(), word));
      }
      listen.shared_memory = entry.parse(parse_socket_path);
      listeners.claim(entry, "ipc://" + entry.text());
    } else {
      std::vector<std::string>& endpoints = entry.key() == "ingest" ? listen.ingest : listen.publish;
      endpoints.clear();
      for (const YamlEntry& item : entry.items())
        endpoints.push_back(listeners.add_endpoint(item, Guard::keys));
    }
  }
  return listen;
}

std::optional<std::uint32_t> parse_multiprocessors(std::string_view text) {
  try {
    return lower_case(text) == "all" ? std::nullopt
                                     : std::optional<std::uint32_t>(parse_whole(text, 1, 4096));
  } catch (const Expected& expected) {
    throw Expected(fmt::format("all, or {}", expected.what()));
  }
}

EngineConfig read_engine(const YamlEntry& section) {
  EngineConfig engine;
  for (const YamlEntry& entry :
       section.entries(Names<4>{"backend", "device", "buffers", "multiprocessors"})) {
    if (entry.key() == "backend") engine.backend = entry.parse(parse_enum<BackendChoice>);
    if (entry.key() == "device") engine.device = entry.parse(parse_whole, 0, 255);
    if (entry.key() == "buffers") engine.buffers = entry.parse(parse_whole, 1, 16);
    if (entry.key() == "multiprocessors") engine.multiprocessors = entry.parse(parse_multiprocessors);
  }
  return engine;
}

Limits read_limits(const YamlEntry& section) {
  Limits limits;
  for (const YamlEntry& entry : section.entries(
           Names<5>{"max_block_bytes", "max_streams", "max_connections", "memory", "gpu_memory"})) {
    if (entry.key() == "max_block_bytes") limits.max_block_bytes = entry.parse(parse_bytes, kKiB, kGiB);
    if (entry.key() == "max_streams") limits.max_streams = entry.parse(parse_whole, 1, 65536);
    if (entry.key() == "max_connections") limits.max_connections = entry.parse(parse_whole, 1, 65536);
    if (entry.key() == "memory") limits.memory = entry.parse(parse_bytes, kMiB, kMostMemory);
    if (entry.key() == "gpu_memory") limits.gpu_memory = entry.parse(parse_bytes, kMiB, kMostMemory);
  }
  return limits;
}

LogConfig read_log(const YamlEntry& section) {
  LogConfig log;
  for (const YamlEntry& entry : section.entries(Names<2>{"format", "level"})) {
    if (entry.key() == "format") log.format = entry.parse(parse_enum<LogFormat>);
    if (entry.key() == "level") log.level = entry.parse(parse_enum<LogLevel>);
  }
  return log;
}

/// `socket_types` names the queueing type, then the broadcasting one.
BareSocketConfig read_bare_socket(const YamlEntry& section, const Names<2>& socket_types,
                                  Listeners& listeners) {
  BareSocketConfig socket;
  for (const YamlEntry& entry :
       section.entries(Names<6>{"socket", "connect", "bind", "key", "tags", "item_bytes"})) {
    if (entry.key() == "socket") socket.broadcast = entry.parse(parse_choice, socket_types) == 1;
    if (entry.key() == "key") socket.key = entry.text();
    if (entry.key() == "tags") socket.tags = entry.parse(parse_bool);
    if (entry.key() == "item_bytes") socket.item_bytes = entry.parse(parse_bytes, 1, kGiB);
    if (entry.key() == "connect" || entry.key() == "bind") {
      if (!socket.endpoint.empty()) entry.refuse("connect and bind are both given; expected one of them");
      socket.bind = entry.key() == "bind";
      socket.endpoint =
          socket.bind ? listeners.add_endpoint(entry, Guard::none) : entry.parse(parse_zmq_endpoint).text;
    }
  }
  if (socket.endpoint.empty()) section.refuse(section.key() + " has no endpoint; expected connect or bind");
  if (!socket.key.empty() && !socket.broadcast) {
    section.refuse(fmt::format("{} has a key, which needs socket {}", section.key(), socket_types[1]));
  }
  return socket;
}

std::string band_text(const YamlEntry& entry) {
  std::string text;
  for (const YamlEntry& edge : entry.items()) text += (text.empty() ? "" : ", ") + edge.text();
  return entry.is_null() ? "all" : text;
}

PipelineConfig read_pipeline(const YamlEntry& section, Listeners& listeners) {
  if (!is_valid_name(section.key()) || section.key() == kAdhocPipeline) {
    section.refuse(fmt::format("a pipeline is named {}; expected {}, other than {}", printable(section.key()),
                               kNameRule, kAdhocPipeline));
  }
  std::vector<std::string_view> keys;
  for (const SettingDefinition& definition : setting_definitions()) keys.push_back(definition.name);
  keys.insert(keys.end(), {"source", "sink"});
  if (section.is_scalar() && std::ranges::find(keys, section.key()) != keys.end()) {
    section.refuse(section.key() + " is a setting; expected it indented below a pipeline's name");
  }

  PipelineConfig pipeline;
  SettingValues values;
  const std::vector<YamlEntry> entries = section.entries(keys);
  const auto entry_of = [&](const std::string& key) -> const YamlEntry& {
    const auto found = std::ranges::find(entries, key, &YamlEntry::key);
    return found != entries.end() ? *found : section;
  };
  for (const YamlEntry& entry : entries) {
    if (entry.key() == "source") {
      pipeline.source = read_bare_socket(entry, {"pull", "sub"}, listeners);
    } else if (entry.key() == "sink") {
      pipeline.sink = read_bare_socket(entry, {"push", "pub"}, listeners);
    } else if (entry.key() == "band") {
      values["band"] = band_text(entry);
    } else if (!entry.is_null() || (entry.key() != "deadline" && entry.key() != "detect")) {
      values[entry.key()] = entry.text();
    }
  }
  if (pipeline.sink && !pipeline.source) entry_of("sink").refuse("sink needs a source in the same pipeline");
  try {
    pipeline.settings = resolve_settings(values);
    if (!pipeline.source) require_destination(pipeline.settings);
    // Without a source, a client may still bring the tuning that the band needs.
    if (pipeline.source) require_bins_in_band(pipeline.settings);
    if (pipeline.sink && !pipeline.settings.transform.rows) {
      throw BadSetting("rows", "rows is false, but a sink carries rows alone; events go to listen.publish");
    }
  } catch (const BadSetting& error) {
    entry_of(error.key()).refuse(error.what());
  }
  return pipeline;
}

}  // namespace

DaemonConfig parse_config(const std::string& yaml, const std::string& file_name) {
  const std::vector<YamlEntry> sections =
      YamlEntry::document(yaml, file_name)
          .entries(Names<6>{"listen", "engine", "limits", "security", "log", "pipelines"});
  DaemonConfig config;
  for (const YamlEntry& section : sections) {
    if (section.key() == "engine") config.engine = read_engine(section);
    if (section.key() == "limits") config.limits = read_limits(section);
    if (section.key() == "log") config.log = read_log(section);
    if (section.key() == "security")
      config.security = read_security(section, std::filesystem::absolute(file_name).parent_path());
  }
  Listeners listeners(config.security);
  listeners.claim_defaults(sections);
  for (const YamlEntry& section : sections) {
    if (section.key() == "listen") config.listen = read_listen(section, listeners);
    if (section.key() != "pipelines") continue;
    for (const YamlEntry& entry : section.entries()) {
      config.pipelines[entry.key()] = read_pipeline(entry, listeners);
    }
  }
  return config;
}

DaemonConfig load_config(const std::filesystem::path& file) {
  std::ifstream input(file, std::ios::binary);
  std::string yaml(kLargestFile + 1, '\0');
  input.read(yaml.data(), static_cast<std::streamsize>(yaml.size()));
  if (!input.is_open() || input.bad()) {
    throw ConfigError(
        fmt::format("{}: cannot read it: {}", file.string(), std::generic_category().message(errno)));
  }
  if (!input.eof()) {
    throw ConfigError(
        fmt::format("{}: too large; expected at most {}", file.string(), format_bytes(kLargestFile)));
  }
  yaml.resize(static_cast<std::size_t>(input.gcount()));
  return parse_config(yaml, file.string());
}

}  // namespace fftd
