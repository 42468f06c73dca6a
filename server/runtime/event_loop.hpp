#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "common/clock.hpp"
#include "common/descriptor.hpp"
#include "common/waker.hpp"

namespace fftd::server {

/// What the data thread sleeps on: ZeroMQ sockets, descriptors, and tasks from other threads.
/// Only `post` may be called from those. `mutex_` guards `tasks_` and `closed_`.
class EventLoop {
 public:
  /// Watched for as long as someone holds it.
  struct Watch {
    void* socket = nullptr;
    int descriptor = -1;
    /// May be empty, where waking up is all that is needed.
    std::function<void()> on_readable;
    bool enabled = true;
  };

  explicit EventLoop(Waker& waker);

  [[nodiscard]] std::shared_ptr<Watch> watch_socket(void* socket, std::function<void()> on_readable = {});
  [[nodiscard]] std::shared_ptr<Watch> watch_descriptor(int descriptor, std::function<void()> on_readable);
  /// For one of many connections: `wait` costs the same however many are silent. It cannot be disabled, and
  /// must be let go before its descriptor is closed.
  [[nodiscard]] std::shared_ptr<Watch> watch_peer(int descriptor, std::function<void()> on_readable);

  [[nodiscard]] Waker& waker() const { return waker_; }

  void post(std::function<void()> task);
  /// Discards the tasks that were posted, and all later ones.
  void close();

  /// Runs what was posted and the handlers of what is readable, waiting up to `timeout` for either.
  void wait(std::chrono::milliseconds timeout);
  /// Ends a `wait` at that time, more exactly than its timeout could. The clock's zero calls that off.
  void wake_at(TimePoint time);

 private:
  std::shared_ptr<Watch> add(Watch watch);
  bool run_tasks();
  void read_peers();

  Waker& waker_;
  std::vector<std::weak_ptr<Watch>> watches_;
  std::shared_ptr<Watch> waker_watch_;
  /// An epoll set, and its watches by descriptor. They may outlive the loop.
  const std::shared_ptr<Descriptor> peer_set_;
  std::vector<std::weak_ptr<Watch>> peers_;
  std::shared_ptr<Watch> peer_set_watch_;
  Descriptor alarm_;
  std::shared_ptr<Watch> alarm_watch_;
  std::mutex mutex_;
  std::vector<std::function<void()>> tasks_;
  bool closed_ = false;
};

}  // namespace fftd::server
