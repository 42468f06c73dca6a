#pragma once

#include "common/clock.hpp"

namespace fftd::server {

/// Whoever runs the daemon, and is told how it fares. This one does not listen.
class Supervisor {
 public:
  Supervisor() = default;
  Supervisor(const Supervisor&) = delete;
  Supervisor& operator=(const Supervisor&) = delete;
  virtual ~Supervisor() = default;

  /// After the start, and after each reload.
  virtual void on_ready() {}
  virtual void on_reloading() {}
  /// The data thread calls it at least four times a second, so silence means that it hangs.
  virtual void on_alive(TimePoint) {}
  virtual void on_stopping() {}
};

}  // namespace fftd::server
