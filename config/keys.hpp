// CURVE keys, in the certificate files that pyzmq and CZMQ read too. A key is 40 characters of Z85.
#pragma once

#include <filesystem>
#include <stdexcept>
#include <string>

namespace fftd {

struct KeyPair {
  std::string public_key;
  std::string secret_key;

  bool operator==(const KeyPair&) const = default;
};

/// Its text follows the name of the option, and never holds a secret: "a.key holds no secret key; ...".
/// It is visible, so that a program can catch what the client library throws.
class [[gnu::visibility("default")]] BadKey : public std::invalid_argument {
 public:
  using std::invalid_argument::invalid_argument;
};

KeyPair make_key_pair();

/// The text of a `.key` file, and of a `.key_secret` file.
std::string public_certificate(const KeyPair& keys);
std::string secret_certificate(const KeyPair& keys);

// A relative path starts at `folder`. Each throws BadKey.

/// `text` is a key, or the path of a certificate.
std::string read_public_key(const std::string& text, const std::filesystem::path& folder = {});
KeyPair read_key_pair(const std::string& path, const std::filesystem::path& folder = {});
/// The one word that the file holds.
std::string read_token(const std::string& path, const std::filesystem::path& folder = {});

}  // namespace fftd
