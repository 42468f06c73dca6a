#include "clients/cpp/shm_link.hpp"

#include <poll.h>

#include <thread>

#include "clients/cpp/shm_stream.hpp"

namespace fftd::client {
namespace {

/// A few round trips of a lone block. Waking from sleep would take as long as one.
constexpr auto kSpin = std::chrono::microseconds(200);

void wait_until_readable(std::span<pollfd> sockets, TimePoint latest) {
  const std::int64_t nanoseconds = std::max<std::int64_t>(nanoseconds_between(Clock::now(), latest), 0);
  const timespec timeout{nanoseconds / std::nano::den, nanoseconds % std::nano::den};
  ppoll(sockets.data(), sockets.size(), &timeout, nullptr);
}

}  // namespace

Descriptor ShmLink::connect() const {
  // Like ZeroMQ, it gives a daemon that is starting the time to.
  for (const TimePoint end = Clock::now() + options_.timeout;;
       std::this_thread::sleep_for(std::chrono::milliseconds(20))) {
    try {
      return connect_to_path(path_);
    } catch (const std::system_error& error) {
      const int cause = error.code().value();
      if (cause != ENOENT && cause != ECONNREFUSED && cause != EAGAIN) throw;
      if (Clock::now() > end) throw_silent("shm://" + path_, options_.timeout);
    }
  }
}

std::unique_ptr<LinkedStream> ShmLink::open(const wire::Request& request, Handlers handlers) {
  Descriptor socket = connect();
  wire::Request with_layout = request;
  with_layout.layout = shm::kLayoutVersion;
  send_packet(socket, wire::encode_request(with_layout));

  // Planning may take long, so the daemon is pinged meanwhile.
  for (TimePoint heard = Clock::now(); Clock::now() - heard <= options_.timeout;) {
    std::array<pollfd, 1> sockets{{{socket.get(), POLLIN, 0}}};
    wait_until_readable(sockets, Clock::now() + options_.timeout / 4);
    const Packet packet = receive_packet(socket, wire::kLargestHeader);
    if (packet.status == Packet::Status::closed)
      throw Error(ErrorCode::timeout, "the daemon at shm://" + path_ + " hung up");
    if (packet.status == Packet::Status::none) {
      send_packet(socket, shm::kPing);
      continue;
    }
    heard = Clock::now();
    if (packet.text == shm::kWake) continue;
    wire::Reply reply = wire::parse_reply(packet.text);
    if (const auto* refusal = std::get_if<wire::Refusal>(&reply.body)) throw Error(refusal->error);
    auto* opened = std::get_if<wire::Opened>(&reply.body);
    if (opened == nullptr || packet.descriptors.size() != 3) {
      throw Error(ErrorCode::bad_message,
                  "the daemon's rings did not arrive; is this process out of descriptors?");
    }
    auto stream = std::make_unique<ShmStream>(*this, std::move(socket), packet.descriptors,
                                              std::move(*opened), std::move(handlers));
    streams_.push_back(stream.get());
    return stream;
  }
  throw_silent("shm://" + path_, options_.timeout);
}

bool ShmLink::serve() {
  bool served = false;
  for (ShmStream* stream : streams_) served |= stream->serve();
  return served;
}

bool ShmLink::serve_or_sleep(TimePoint idle_since, TimePoint latest) {
  if (serve()) return true;
  if (Clock::now() - idle_since < kSpin) {
    std::this_thread::yield();
    return false;
  }
  std::vector<pollfd> sockets;
  sockets.reserve(streams_.size());
  for (ShmStream* stream : streams_) sockets.push_back({stream->prepare_to_sleep(), POLLIN, 0});
  const bool served = serve();
  if (!served) wait_until_readable(sockets, latest);
  for (std::size_t index = 0; index < streams_.size(); ++index) {
    if (sockets[index].revents != 0) heard_ = Clock::now();
    streams_[index]->wake_up(sockets[index].revents != 0);
  }
  return served;
}

bool ShmLink::poll(std::chrono::nanoseconds timeout) {
  if (serve()) return true;
  const TimePoint start = Clock::now();
  while (Clock::now() < start + timeout) {
    if (serve_or_sleep(start, start + timeout)) return true;
  }
  return timeout.count() > 0 && serve();
}

void ShmLink::serve_until(const std::function<bool()>& done) {
  heard_ = Clock::now();
  TimePoint idle_since = heard_;
  TimePoint pinged = heard_;
  while (!done()) {
    const bool served = serve_or_sleep(idle_since, pinged + options_.timeout / 4);
    const TimePoint now = Clock::now();
    if (served) {
      heard_ = idle_since = pinged = now;
    } else if (now - heard_ > options_.timeout) {
      throw_silent("shm://" + path_, options_.timeout);
    } else if (now - pinged >= options_.timeout / 4) {
      for (const ShmStream* stream : streams_) stream->ping();
      pinged = now;
    }
  }
}

}  // namespace fftd::client
