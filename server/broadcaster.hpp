#pragma once

#include <set>
#include <string>

#include "server/event_loop.hpp"
#include "server/zmq_sockets.hpp"

namespace fftd::server {

/// A PUB socket that knows whether anyone listens, so that nothing is copied or encoded for nobody.
/// It belongs to the data thread.
class Broadcaster {
 public:
  /// Each subscriber may fall behind by `queued_messages`, and then misses some. Zero is no limit.
  Broadcaster(zmq::context_t& context, EventLoop& loop, int queued_messages);

  [[nodiscard]] zmq::socket_t& socket() { return socket_; }
  bool has_listener(std::string_view topic);

 private:
  void read_subscriptions();

  zmq::socket_t socket_;
  std::shared_ptr<EventLoop::Watch> watch_;
  std::set<std::string, std::less<>> prefixes_;
  std::vector<zmq::message_t> frames_;
};

}  // namespace fftd::server
