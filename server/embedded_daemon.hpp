#pragma once

#include <memory>

#include "config/daemon_config.hpp"

namespace fftd::server {

/// A whole daemon on a thread of the calling process, for tools and tests.
class EmbeddedDaemon {
 public:
  /// Returns once the daemon is ready, and throws what stopped it from starting.
  explicit EmbeddedDaemon(const DaemonConfig& config);
  EmbeddedDaemon(const EmbeddedDaemon&) = delete;
  EmbeddedDaemon& operator=(const EmbeddedDaemon&) = delete;
  /// Drains, then joins.
  ~EmbeddedDaemon();

  /// What it listens on, with the ports that were chosen for port 0.
  [[nodiscard]] const ListenConfig& listening() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace fftd::server
