#include "config/keys.hpp"

#include <fmt/format.h>
#include <zmq.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <sstream>

#include "common/descriptor.hpp"
#include "config/scalars.hpp"

namespace fftd {
namespace {

constexpr std::size_t kKeyCharacters = 40;
constexpr std::size_t kLargestKeyFile = 16 * kKiB;
constexpr std::size_t kLongestToken = 4096;
using KeyText = std::array<char, kKeyCharacters + 1>;

bool is_ascii_word(std::string_view text) {
  return std::ranges::all_of(text, [](unsigned char letter) { return letter > ' ' && letter <= '~'; });
}

bool is_key(const std::string& text) {
  std::array<std::uint8_t, 32> bytes{};
  return text.size() == kKeyCharacters && is_ascii_word(text) &&
         zmq_z85_decode(bytes.data(), text.c_str()) != nullptr;
}

bool is_file(const std::filesystem::path& path) {
  std::error_code unknown;
  return std::filesystem::is_regular_file(path, unknown);
}

std::string read_key_file(const std::filesystem::path& path) {
  std::error_code error;
  const std::uintmax_t bytes = std::filesystem::file_size(path, error);
  if (!error && bytes > kLargestKeyFile) {
    throw BadKey(fmt::format("{} is too large; expected at most {}", printable(path.string()),
                             format_bytes(kLargestKeyFile)));
  }
  std::ifstream file;
  if (!error) file.open(path);
  if (!file.is_open()) {
    throw BadKey(fmt::format("{} cannot be read: {}", printable(path.string()),
                             error ? error.message() : std::generic_category().message(errno)));
  }
  std::string text(std::istreambuf_iterator<char>(file), {});
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  return text.starts_with(kByteOrderMark) ? text.substr(kByteOrderMark.size()) : text;
}

/// The key on the line `name = "KEY"`, or nothing.
std::string key_named(std::string_view name, const std::string& certificate) {
  std::istringstream lines(certificate);
  for (std::string line; std::getline(lines, line);) {
    std::istringstream words(line);
    std::string word;
    if (!(std::getline(words >> std::ws, word, '=') && word.starts_with(name) && words >> word)) continue;
    std::erase_if(word, [](char letter) { return letter == '"' || letter == '\''; });
    if (is_key(word)) return word;
  }
  return {};
}

}  // namespace

KeyPair make_key_pair() {
  KeyText public_key{};
  KeyText secret_key{};
  check_system(zmq_curve_keypair(public_key.data(), secret_key.data()), "cannot make a CURVE key");
  return {public_key.data(), secret_key.data()};
}

std::string public_certificate(const KeyPair& keys) {
  return fmt::format("#   A public ZeroMQ CURVE certificate.\n\nmetadata\ncurve\n    public-key = \"{}\"\n",
                     keys.public_key);
}

std::string secret_certificate(const KeyPair& keys) {
  return fmt::format(
      "#   A SECRET ZeroMQ CURVE certificate. Give it to nobody.\n\n"
      "metadata\ncurve\n    public-key = \"{}\"\n    secret-key = \"{}\"\n",
      keys.public_key, keys.secret_key);
}

std::string read_public_key(const std::string& text, const std::filesystem::path& folder) {
  if (!is_file(folder / text)) {
    if (is_key(text)) return text;
    throw BadKey(fmt::format("{} is neither a file nor a Z85 key of 40 characters", printable(text)));
  }
  std::string key = key_named("public-key", read_key_file(folder / text));
  if (key.empty()) {
    throw BadKey(
        fmt::format("{} holds no public key; expected a file from `fftctl keygen`", printable(text)));
  }
  return key;
}

KeyPair read_key_pair(const std::string& path, const std::filesystem::path& folder) {
  if (is_key(path) && !is_file(folder / path))
    throw BadKey("is a key, or a file that is missing; expected the path of a .key_secret file");
  const std::string certificate = read_key_file(folder / path);
  KeyPair keys{key_named("public-key", certificate), key_named("secret-key", certificate)};
  if (keys.secret_key.empty())
    throw BadKey(fmt::format("{} holds no secret key; expected a .key_secret file", printable(path)));
  KeyText derived{};
  if (zmq_curve_public(derived.data(), keys.secret_key.c_str()) != 0 || keys.public_key != derived.data())
    throw BadKey(
        fmt::format("{} holds a public key that does not belong to its secret one", printable(path)));
  return keys;
}

std::string read_token(const std::string& path, const std::filesystem::path& folder) {
  std::istringstream words(read_key_file(folder / path));
  std::string token;
  std::string more;
  if (!(words >> token) || words >> more || token.size() > kLongestToken || !is_ascii_word(token)) {
    throw BadKey(fmt::format("{} holds no token; expected one word of at most {} ASCII characters",
                             printable(path), kLongestToken));
  }
  return token;
}

}  // namespace fftd
