#pragma once

#include "config/daemon_config.hpp"
#include "config/yaml_mapping.hpp"

namespace fftd {

/// Reads the section, and the files that it names. A relative path starts at `folder`.
SecurityConfig read_security(const YamlEntry& section, const std::filesystem::path& folder);

}  // namespace fftd
