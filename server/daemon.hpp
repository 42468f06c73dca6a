#pragma once

#include <memory>

#include "config/daemon_config.hpp"
#include "server/supervisor.hpp"

namespace fftd::server {

/// The whole service. The thread that calls `run` is the data thread: it owns the sockets, the streams and
/// the counters, so none of them needs a lock. Other threads reach it by posting tasks.
class Daemon {
 public:
  Daemon(const DaemonConfig& config, Supervisor& supervisor);
  Daemon(const Daemon&) = delete;
  Daemon& operator=(const Daemon&) = delete;
  ~Daemon();

  /// Loads the back ends, warms the pipelines and listens. Throws what keeps the daemon from being ready.
  void start();

  /// Serves until it has drained. False if that took too long, or if a back end was lost.
  bool run();

  // Any thread may call these.
  void request_drain();
  /// Puts the pipelines of that file in force, or logs why not.
  void request_reload(const std::filesystem::path& file);

  /// After `start`, with the ports that were chosen for port 0.
  [[nodiscard]] const ListenConfig& listening() const;

 private:
  class Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace fftd::server
