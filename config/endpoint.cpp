#include "config/endpoint.hpp"

#include <arpa/inet.h>
#include <sys/un.h>

#include "config/scalars.hpp"

namespace fftd {

bool HostPort::is_loopback() const {
  in_addr address{};
  if (inet_pton(AF_INET, host.c_str(), &address) == 1) return ntohl(address.s_addr) >> 24U == IN_LOOPBACKNET;
  return host == "::1" || host == "lo";
}

HostPort parse_host_port(std::string_view text) {
  const std::size_t colon = text.rfind(':');
  if (colon == 0 || colon == std::string_view::npos || text.find_first_of("/ ;") != std::string_view::npos) {
    throw Expected("HOST:PORT, such as 127.0.0.1:9555");
  }
  std::string_view host = text.substr(0, colon);
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  // libzmq binds to addresses and interfaces, never to names.
  if (lower_case(host) == "localhost") host = "127.0.0.1";
  const std::string_view port = text.substr(colon + 1);
  try {
    return {std::string(host), static_cast<std::uint16_t>(port == "*" ? 0 : parse_whole(port, 0, 65535))};
  } catch (const Expected&) {
    throw Expected("a port from 1 to 65535, or 0 for any free one");
  }
}

std::string parse_socket_path(std::string_view text) {
  constexpr std::size_t kLongest = sizeof(sockaddr_un::sun_path) - 1;
  if (text.empty() || text.size() > kLongest || text.find("://") != std::string_view::npos) {
    throw Expected("a socket's path of at most " + std::to_string(kLongest) + " bytes");
  }
  return std::string(text);
}

ZmqEndpoint parse_zmq_endpoint(std::string_view text) {
  constexpr std::size_t kSchemeLength = 6;
  const std::string scheme = lower_case(text.substr(0, kSchemeLength));
  if (scheme == "ipc://") return {scheme + parse_socket_path(text.substr(kSchemeLength)), std::nullopt};
  if (scheme != "tcp://") throw Expected("tcp://HOST:PORT or ipc://PATH");
  const HostPort address = parse_host_port(text.substr(kSchemeLength));
  const bool is_ipv6 = address.host.find(':') != std::string::npos;
  const std::string host = is_ipv6 ? "[" + address.host + "]" : address.host;
  return {scheme + host + ":" + std::to_string(address.port), address};
}

}  // namespace fftd
