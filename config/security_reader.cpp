#include "config/security_reader.hpp"

#include <fmt/format.h>

#include <charconv>

namespace fftd {
namespace {

/// Octal, as chmod takes it, though `010` is ten everywhere else in the file.
std::filesystem::perms parse_socket_mode(std::string_view text) {
  if (text.starts_with("0o")) text.remove_prefix(2);
  unsigned mode = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), mode, 8);
  if (error != std::errc{} || end != text.end() || mode < 0600 || mode > 0777)
    throw Expected("octal permissions from 0600 to 0777, such as 0660");
  return static_cast<std::filesystem::perms>(mode);
}

void allow_client(SecurityConfig& security, const std::string& text, const std::filesystem::path& folder) {
  std::error_code unknown;
  if (lower_case(text) == kAnyClient) {
    security.allows_any_client = true;
  } else if (!text.empty() && std::filesystem::is_directory(folder / text, unknown)) {
    for (const auto& file : std::filesystem::directory_iterator(folder / text)) {
      if (file.path().extension() == ".key") security.allowed_clients.insert(read_public_key(file.path()));
    }
  } else {
    security.allowed_clients.insert(read_public_key(text, folder));
  }
}

void read_credential(SecurityConfig& security, const YamlEntry& entry, const std::filesystem::path& folder) {
  try {
    const std::string text = entry.text();
    if (entry.key() == "key_file") {
      security.keys = read_key_pair(text, folder);
      security.key_file = folder / text;
    } else if (entry.key() == "token_file") {
      security.token = read_token(text, folder);
      security.token_file = folder / text;
    } else {
      allow_client(security, text, folder);
    }
  } catch (const BadKey& error) {
    entry.refuse(fmt::format("{} {}", entry.key(), error.what()));
  } catch (const std::filesystem::filesystem_error& error) {
    entry.refuse(fmt::format("{} {} cannot be read: {}", entry.key(), printable(entry.text()),
                             error.code().message()));
  }
}

}  // namespace

SecurityConfig read_security(const YamlEntry& section, const std::filesystem::path& folder) {
  SecurityConfig security;
  for (const YamlEntry& entry :
       section.entries(Names<5>{"key_file", "allowed_clients", "token_file", "socket_mode", "open"})) {
    if (entry.key() == "open") {
      security.open = entry.parse(parse_bool);
    } else if (entry.key() == "socket_mode") {
      security.socket_mode = entry.parse(parse_socket_mode);
    } else if (entry.key() == "allowed_clients") {
      for (const YamlEntry& item : entry.items()) read_credential(security, item, folder);
    } else if (!entry.is_null()) {
      read_credential(security, entry, folder);
    }
  }
  const bool has_clients = security.allows_any_client || !security.allowed_clients.empty();
  if (security.keys && !has_clients) {
    section.refuse(
        "security has a key_file, but allowed_clients has no key; expected the clients' public keys, or any");
  }
  if (has_clients && !security.keys)
    section.refuse("security has allowed_clients, which needs key_file, the daemon's own key");
  if (security.allows_any_client && !security.allowed_clients.empty())
    section.refuse("allowed_clients has both keys and any; expected one or the other");
  return security;
}

}  // namespace fftd
