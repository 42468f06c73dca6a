#include "clients/cpp/shm_link.hpp"

#include <poll.h>

#include <thread>

#include "clients/cpp/shm_stream.hpp"
#include "protocol/unix_socket.hpp"

namespace fftd::client {
namespace {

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
      if (options_.on_wait) options_.on_wait();
      if (Clock::now() > end) throw_silent("shm://" + path_, options_.timeout);
    }
  }
}

std::unique_ptr<LinkedStream> ShmLink::open(const wire::Request& request, Handlers handlers) {
  auto stream = std::make_unique<ShmStream>(*this, connect(), request, std::move(handlers));
  // It waits alone, since the others may be of a daemon that has gone, and would throw.
  ShmLink alone(path_, options_);
  alone.streams_ = {stream.get()};
  alone.serve_until([&] { return stream->is_open(); });
  streams_.push_back(stream.get());
  return stream;
}

[[gnu::hot]] bool ShmLink::serve() {
  bool served = false;
  for (ShmStream* stream : streams_) served |= stream->serve();
  return served;
}

[[gnu::hot]] bool ShmLink::serve_or_sleep(TimePoint idle_since, TimePoint latest) {
  if (serve()) return true;
  if (Clock::now() - idle_since < kSpin) {
    if (std::ranges::none_of(streams_, &ShmStream::awaits_card)) std::this_thread::yield();
    return false;
  }
  std::vector<pollfd> sockets;
  sockets.reserve(streams_.size());
  for (ShmStream* stream : streams_) sockets.push_back({stream->rings()->prepare_to_sleep(), POLLIN, 0});
  const bool served = serve();
  const TimePoint now = Clock::now();
  for (ShmStream* stream : streams_) latest = now + std::min(latest - now, stream->rings()->longest_sleep());
  if (!served) wait_until_readable(sockets, latest);
  for (std::size_t index = 0; index < streams_.size(); ++index) {
    if (sockets[index].revents != 0) heard_ = Clock::now();
    streams_[index]->rings()->wake_up(sockets[index].revents != 0);
  }
  return served;
}

[[gnu::hot]] bool ShmLink::poll(std::chrono::nanoseconds timeout) {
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
  TimePoint now = heard_;
  while (!done()) {
    if (options_.on_wait) options_.on_wait();
    const bool served = serve_or_sleep(idle_since, now + longest_sleep(options_));
    now = Clock::now();
    if (served) {
      heard_ = idle_since = pinged = now;
    } else if (now - heard_ > options_.timeout) {
      throw_silent("shm://" + path_, options_.timeout);
    } else if (now - pinged >= options_.timeout / 4) {
      for (const ShmStream* stream : streams_) stream->rings()->ping();
      pinged = now;
    }
  }
}

}  // namespace fftd::client
