#pragma once

#include <csignal>
#include <functional>
#include <utility>

#include <boost/asio/signal_set.hpp>
#include <boost/asio/thread_pool.hpp>

namespace fftd::server {

/// Reports SIGTERM, SIGINT and SIGHUP on a thread of its own. It has handlers rather than `sigwait`, since a
/// profiler's or a sanitizer's threads start before `main` can block anything.
class SignalListener {
 public:
  explicit SignalListener(std::function<void(int)> on_signal) : on_signal_(std::move(on_signal)) {
    // Threads that the caller starts later are then never interrupted.
    sigset_t blocked;
    sigemptyset(&blocked);
    for (const int number : {SIGTERM, SIGINT, SIGHUP}) {
      signals_.add(number);
      sigaddset(&blocked, number);
    }
    pthread_sigmask(SIG_BLOCK, &blocked, nullptr);
    listen();
  }
  SignalListener(const SignalListener&) = delete;
  SignalListener& operator=(const SignalListener&) = delete;
  ~SignalListener() {
    thread_.stop();
    thread_.join();
  }

 private:
  void listen() {
    signals_.async_wait([this](const boost::system::error_code& error, int number) {
      if (error) return;
      on_signal_(number);
      listen();
    });
  }

  std::function<void(int)> on_signal_;
  boost::asio::thread_pool thread_{1};
  boost::asio::signal_set signals_{thread_};
};

}  // namespace fftd::server
