#include "server/monitor/watcher.hpp"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>

namespace fftd::server {
namespace {

using namespace std::chrono_literals;

constexpr auto kLease = 3s;
/// The thread polls, since waking it would cost the data thread a system call.
constexpr auto kPause = 500us;
/// Each watch may read this long in a pass even when no time is saved, so a fast stream starves no other.
constexpr Clock::duration kAssuredRead = 2ms;
/// Reading competes with the data path for memory and caches, so it gets this share of one core's time.
constexpr double kShareOfTime = 0.1;
/// Time that was not used is saved up to this, for rows that come in bursts.
constexpr Clock::duration kMostSaved = 50ms;
constexpr int kLowestPriority = 19;

}  // namespace

std::shared_ptr<const Watch> Watcher::renew(std::uint64_t stream_id, const View& view) {
  const std::scoped_lock lock(mutex_);
  for (Lease& lease : leases_) {
    if (lease.stream_id != stream_id || lease.watch->view() != view || lease.watch->ended()) continue;
    lease.end = Clock::now() + kLease;
    return lease.watch;
  }
  return nullptr;
}

std::shared_ptr<const Watch> Watcher::start(std::uint64_t stream_id, const View& view,
                                            std::shared_ptr<RowTap> tap) {
  // Another request may have started it while this one was with the data thread.
  if (auto running = renew(stream_id, view)) return running;
  auto watch = std::make_shared<Watch>(std::move(tap), view);
  const std::scoped_lock lock(mutex_);
  if (leases_.size() == kMostWatches) return nullptr;
  leases_.push_back({stream_id, watch, Clock::now() + kLease});
  started_.notify_one();
  return watch;
}

std::vector<std::shared_ptr<Watch>> Watcher::wait_for_watches(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  started_.wait(lock, stop, [this] { return !leases_.empty(); });
  // Those that have run out are read once more, so that their memory is not freed under the lock.
  std::vector<std::shared_ptr<Watch>> watches;
  watches.reserve(leases_.size());
  for (const Lease& lease : leases_) watches.push_back(lease.watch);
  const TimePoint now = Clock::now();
  std::erase_if(leases_, [&](const Lease& lease) { return now > lease.end || lease.watch->ended(); });
  return watches;
}

void Watcher::run(const std::stop_token& stop) {
  pthread_setname_np(pthread_self(), "fftd-watcher");
  setpriority(PRIO_PROCESS, gettid(), kLowestPriority);
  Clock::duration saved = kMostSaved;
  for (TimePoint accounted = Clock::now(); !stop.stop_requested();) {
    const std::vector<std::shared_ptr<Watch>> watches = wait_for_watches(stop);
    const TimePoint begin = Clock::now();
    for (const auto& watch : watches) watch->read(Clock::now() + std::max(saved / 2, kAssuredRead));
    const TimePoint end = Clock::now();
    const auto earned = std::chrono::duration_cast<Clock::duration>((end - accounted) * kShareOfTime);
    saved = std::clamp(saved + earned - (end - begin), -kMostSaved, kMostSaved);
    accounted = end;
    std::this_thread::sleep_for(std::max<std::chrono::duration<double>>(kPause, -saved / kShareOfTime));
  }
}

}  // namespace fftd::server
