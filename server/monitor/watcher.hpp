#pragma once

#include <condition_variable>
#include <thread>

#include "server/monitor/watch.hpp"

namespace fftd::server {

/// Reads the watches that someone has asked for lately, on a thread of the lowest priority. That thread
/// shares no lock with the data thread. The monitor's thread calls the rest. `mutex_` guards `leases_`.
class Watcher {
 public:
  static constexpr std::size_t kMostWatches = 32;

  /// Keeps the watch going for a few seconds more. Null if there is none.
  std::shared_ptr<const Watch> renew(std::uint64_t stream_id, const View& view);
  /// Null if there are too many.
  std::shared_ptr<const Watch> start(std::uint64_t stream_id, const View& view, std::shared_ptr<RowTap> tap);

 private:
  struct Lease {
    std::uint64_t stream_id;
    std::shared_ptr<Watch> watch;
    TimePoint end;
  };

  void run(const std::stop_token& stop);
  std::vector<std::shared_ptr<Watch>> wait_for_watches(const std::stop_token& stop);

  std::mutex mutex_;
  std::condition_variable_any started_;
  std::vector<Lease> leases_;
  std::jthread thread_{[this](const std::stop_token& stop) { run(stop); }};
};

}  // namespace fftd::server
