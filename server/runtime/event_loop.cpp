#include "server/runtime/event_loop.hpp"

#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <zmq.h>

#include <array>

namespace fftd::server {

EventLoop::EventLoop(Waker& waker)
    : waker_(waker),
      waker_watch_(watch_descriptor(waker.descriptor(), [&waker] { waker.clear(); })),
      peer_set_(std::make_shared<Descriptor>(
          check_system(epoll_create1(EPOLL_CLOEXEC), "cannot make an epoll set"))),
      peer_set_watch_(watch_descriptor(peer_set_->get(), [this] { read_peers(); })),
      alarm_(check_system(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC), "cannot make a timer")),
      alarm_watch_(watch_descriptor(alarm_.get(), [this] { wake_at({}); })) {}

void EventLoop::wake_at(TimePoint time) {
  constexpr std::int64_t kInSecond = 1'000'000'000;
  const std::int64_t nanoseconds = nanoseconds_between({}, time);
  const itimerspec once{.it_value = {nanoseconds / kInSecond, nanoseconds % kInSecond}};
  timerfd_settime(alarm_.get(), TFD_TIMER_ABSTIME, &once, nullptr);
}

std::shared_ptr<EventLoop::Watch> EventLoop::watch_socket(void* socket, std::function<void()> on_readable) {
  return add({.socket = socket, .on_readable = std::move(on_readable)});
}

std::shared_ptr<EventLoop::Watch> EventLoop::watch_descriptor(int descriptor,
                                                              std::function<void()> on_readable) {
  return add({.descriptor = descriptor, .on_readable = std::move(on_readable)});
}

std::shared_ptr<EventLoop::Watch> EventLoop::watch_peer(int descriptor, std::function<void()> on_readable) {
  epoll_event wanted{.events = EPOLLIN, .data = {.fd = descriptor}};
  check_system(epoll_ctl(peer_set_->get(), EPOLL_CTL_ADD, descriptor, &wanted), "cannot watch a connection");
  const auto forget = [set = peer_set_](const Watch* watch) {
    epoll_ctl(set->get(), EPOLL_CTL_DEL, watch->descriptor, nullptr);
    delete watch;
  };
  std::shared_ptr<Watch> held(new Watch{.descriptor = descriptor, .on_readable = std::move(on_readable)},
                              forget);
  peers_.resize(std::max<std::size_t>(peers_.size(), descriptor + 1));
  peers_[descriptor] = held;
  return held;
}

void EventLoop::read_peers() {
  std::array<epoll_event, 256> events;
  const int count = epoll_wait(peer_set_->get(), events.data(), events.size(), 0);
  for (int index = 0; index < count; ++index) {
    if (const auto watch = peers_[events.at(index).data.fd].lock()) watch->on_readable();
  }
}

std::shared_ptr<EventLoop::Watch> EventLoop::add(Watch watch) {
  auto held = std::make_shared<Watch>(std::move(watch));
  watches_.push_back(held);
  return held;
}

void EventLoop::post(std::function<void()> task) {
  {
    const std::scoped_lock lock(mutex_);
    if (!closed_) tasks_.push_back(std::move(task));
  }
  waker_.wake();
}

void EventLoop::close() {
  const std::scoped_lock lock(mutex_);
  closed_ = true;
  tasks_.clear();
}

bool EventLoop::run_tasks() {
  std::vector<std::function<void()>> tasks;
  {
    const std::scoped_lock lock(mutex_);
    tasks.swap(tasks_);
  }
  for (const auto& task : tasks) task();
  return !tasks.empty();
}

void EventLoop::wait(std::chrono::milliseconds timeout) {
  if (run_tasks()) timeout = {};
  std::erase_if(watches_, [](const auto& watch) { return watch.expired(); });
  std::vector<zmq_pollitem_t> items;
  items.reserve(watches_.size());
  for (const auto& weak : watches_) {
    const std::shared_ptr<Watch> watch = weak.lock();
    items.push_back(watch->enabled ? zmq_pollitem_t{watch->socket, watch->descriptor, ZMQ_POLLIN, 0}
                                   : zmq_pollitem_t{nullptr, -1, 0, 0});
  }
  if (zmq_poll(items.data(), static_cast<int>(items.size()), timeout.count()) <= 0) return;
  // By index, since a handler may add watches.
  for (std::size_t index = 0; index < items.size(); ++index) {
    if (items[index].revents == 0) continue;
    if (const auto watch = watches_[index].lock(); watch && watch->on_readable) watch->on_readable();
  }
}

}  // namespace fftd::server
