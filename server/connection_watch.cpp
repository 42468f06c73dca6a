#include "server/connection_watch.hpp"

#include <fmt/format.h>
#include <linux/sockios.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <algorithm>
#include <cstring>

namespace fftd::server {

ConnectionWatch::ConnectionWatch(zmq::context_t& context, zmq::socket_t& watched, EventLoop& loop,
                                 std::size_t most)
    : watched_(watched),
      most_(most),
      events_(context, zmq::socket_type::pair),
      watch_(loop.watch_socket(events_.handle(), [this] { read_events(); })) {
  const std::string endpoint = fmt::format("inproc://connections-{}", fmt::ptr(this));
  check_system(zmq_socket_monitor(watched.handle(), endpoint.c_str(),
                                  ZMQ_EVENT_ACCEPTED | ZMQ_EVENT_CONNECTED | ZMQ_EVENT_DISCONNECTED),
               "cannot watch a socket's connections");
  // A full queue of events would block the I/O threads.
  events_.set(zmq::sockopt::rcvhwm, 0);
  events_.connect(endpoint);
}

ConnectionWatch::~ConnectionWatch() { zmq_socket_monitor(watched_.handle(), nullptr, 0); }

void ConnectionWatch::read_events() {
  for (std::vector<zmq::message_t> frames; try_receive(events_, frames);) {
    std::uint16_t event = 0;
    int descriptor = 0;
    std::memcpy(&event, frames.front().data(), sizeof event);
    std::memcpy(&descriptor, frames.front().data<char>() + sizeof event, sizeof descriptor);
    if (event == ZMQ_EVENT_DISCONNECTED) {
      serials_.erase(descriptor);
    } else {
      serials_[descriptor] = ++accepted_;
    }
  }
  // Only now that all events are in is each descriptor known to be the connection's still.
  if (serials_.size() <= most_) return;
  for (const auto& [descriptor, serial] : serials_) {
    if (serial > most_ && rank_of({descriptor, serial}) >= most_) shutdown(descriptor, SHUT_RDWR);
  }
}

ConnectionWatch::Id ConnectionWatch::source_of(const zmq::message_t& frame) {
  const int descriptor = zmq_msg_get(frame.handle(), ZMQ_SRCFD);
  read_events();
  const auto found = serials_.find(descriptor);
  return found == serials_.end() ? Id{} : Id{descriptor, found->second};
}

bool ConnectionWatch::is_alive(Id connection) const {
  const auto found = serials_.find(connection.descriptor);
  return found != serials_.end() && found->second == connection.serial;
}

std::size_t ConnectionWatch::rank_of(Id connection) const {
  return std::ranges::count_if(serials_, [&](const auto& other) { return other.second < connection.serial; });
}

bool ConnectionWatch::has_unsent_bytes(Id connection) const {
  int bytes = 0;
  return is_alive(connection) && ioctl(connection.descriptor, SIOCOUTQ, &bytes) == 0 && bytes > 0;
}

void ConnectionWatch::cut(Id connection) {
  read_events();
  if (is_alive(connection)) shutdown(connection.descriptor, SHUT_RDWR);
}

}  // namespace fftd::server
