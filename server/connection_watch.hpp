#pragma once

#include <map>
#include <optional>

#include "server/event_loop.hpp"
#include "server/zmq_sockets.hpp"

namespace fftd::server {

/// Follows a ZeroMQ socket's connections through its monitor, since a ROUTER does not say when a peer has
/// gone. It belongs to the data thread.
class ConnectionWatch {
 public:
  /// Descriptors are reused, so a connection has a serial number too.
  struct Id {
    int descriptor = -1;
    std::uint64_t serial = 0;
  };

  /// Connections beyond `most` are cut as they come. Make it before the socket binds.
  ConnectionWatch(zmq::context_t& context, zmq::socket_t& watched, EventLoop& loop, std::size_t most);
  ConnectionWatch(const ConnectionWatch&) = delete;
  ConnectionWatch& operator=(const ConnectionWatch&) = delete;
  ~ConnectionWatch();

  /// The connection that a frame came on. It is not alive if that has ended since.
  Id source_of(const zmq::message_t& frame);
  [[nodiscard]] bool is_alive(Id connection) const;
  /// The living connections that are older.
  [[nodiscard]] std::size_t rank_of(Id connection) const;
  [[nodiscard]] std::size_t count() const { return serials_.size(); }
  /// Whether the kernel still holds bytes that the peer has not taken.
  [[nodiscard]] bool has_unsent_bytes(Id connection) const;
  /// Frees all that libzmq holds for the connection.
  void cut(Id connection);

 private:
  void read_events();

  zmq::socket_t& watched_;
  const std::size_t most_;
  zmq::socket_t events_;
  std::shared_ptr<EventLoop::Watch> watch_;
  std::map<int, std::uint64_t> serials_;
  std::uint64_t accepted_ = 0;
};

}  // namespace fftd::server
