#include "server/broadcaster.hpp"

namespace fftd::server {

Broadcaster::Broadcaster(zmq::context_t& context, EventLoop& loop, int queued_messages)
    : socket_(make_socket(context, zmq::socket_type::xpub)),
      watch_(loop.watch_socket(socket_.handle(), [this] { read_subscriptions(); })) {
  socket_.set(zmq::sockopt::sndhwm, queued_messages);
  // All that a subscriber has to send is a handshake and topics.
  socket_.set(zmq::sockopt::maxmsgsize, std::int64_t{1024});
}

void Broadcaster::read_subscriptions() {
  while (try_receive(socket_, frames_)) {
    const std::string_view message = frames_.front().to_string_view();
    if (message.starts_with('\1')) prefixes_.emplace(message.substr(1));
    if (message.starts_with('\0')) prefixes_.erase(std::string(message.substr(1)));
  }
}

bool Broadcaster::has_listener(std::string_view topic) {
  // This also tells the socket what its peers have read, without which it would drop for healthy ones.
  read_subscriptions();
  for (std::size_t length = 0; length <= topic.size() && !prefixes_.empty(); ++length) {
    if (prefixes_.contains(topic.substr(0, length))) return true;
  }
  return false;
}

}  // namespace fftd::server
