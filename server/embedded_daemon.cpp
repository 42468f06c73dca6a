#include "server/embedded_daemon.hpp"

#include <thread>

#include "server/daemon.hpp"

namespace fftd::server {

struct EmbeddedDaemon::State {
  explicit State(const DaemonConfig& config) : daemon(config, nobody) {}

  Supervisor nobody;
  Daemon daemon;
  std::jthread data_thread;
};

EmbeddedDaemon::EmbeddedDaemon(const DaemonConfig& config) : state_(std::make_unique<State>(config)) {
  state_->daemon.start();
  state_->data_thread = std::jthread([&daemon = state_->daemon] { daemon.run(); });
}

EmbeddedDaemon::~EmbeddedDaemon() { state_->daemon.request_drain(); }

const ListenConfig& EmbeddedDaemon::listening() const { return state_->daemon.listening(); }

}  // namespace fftd::server
