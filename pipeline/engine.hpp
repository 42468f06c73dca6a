#pragma once

#include <list>
#include <memory>
#include <vector>

#include "pipeline/backends.hpp"
#include "pipeline/scheduler.hpp"

namespace fftd {

/// Every stream of a daemon, and the back ends that serve them. It knows no sockets.
///
/// It belongs to the data thread, which calls `turn` in a loop and never waits in it. Copies, CPU batches and
/// plans run on other threads, and call the Waker when they are done.
class Engine {
 public:
  Engine(Backends backends, const Limits& limits, MemoryBudget& memory, Waker& waker);
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;
  /// Waits for the batches in flight. Every RowLoan must have come back.
  ~Engine();

  /// Makes the plans for these settings ahead of time, taking as long as that needs. They stay ready for as
  /// long as the caller holds them. Any thread may call this. Throws Error.
  std::vector<std::shared_ptr<Plan>> warm(const Settings& settings);

  /// The caller must `listen` to the stream before the next turn, and not touch it once it has ended.
  /// Throws Error.
  Stream& open(StreamOptions options);

  /// Moves every stream along as far as it can go. False if there was nothing to do.
  bool turn(TimePoint now);

  /// Call it shortly before a block is expected, after a sleep.
  void warm_up(TimePoint now);
  /// Call it a few times a second. False for a while after the card had no memory for a stream, so that new
  /// clients go elsewhere. A back end that it finds lost shows in `failure`.
  bool check_health(TimePoint now);

  /// True while work is due within microseconds, or will finish without a wake-up.
  [[nodiscard]] bool needs_polling() const;
  [[nodiscard]] bool has_batches_in_flight() const;
  [[nodiscard]] std::size_t open_streams() const;
  /// True once every stream has closed and its rows have come back.
  [[nodiscard]] bool empty() const { return streams_.empty(); }
  /// Why a back end was lost, if one was.
  [[nodiscard]] std::optional<Error> failure() const;
  [[nodiscard]] const Backends& backends() const { return backends_; }
  [[nodiscard]] const std::list<Scheduler>& schedulers() const { return schedulers_; }

 private:
  bool deliver(Stream& stream, TimePoint& now);
  Scheduler& scheduler_of(const Backend& backend);
  void destroy_ended_streams();

  const Limits limits_;
  MemoryBudget& memory_;
  Waker& waker_;
  // Destroyed from the bottom up: the copy threads finish before their streams go, and plans before their
  // back end.
  Backends backends_;
  Planner planner_;
  std::list<Scheduler> schedulers_;
  /// The streams that are not resting, so that a turn costs the same however many are.
  std::vector<Stream*> stirred_;
  std::vector<std::unique_ptr<Stream>> streams_;
  /// Null on a host so small that the data thread does better to copy by itself.
  std::unique_ptr<WorkerPool> copiers_;
  bool copying_ = false;
  /// Whether a stream was paused in the last turn, or has a resident that wakes nobody.
  bool must_look_again_ = false;
  /// The stream that delivered last, and when any other last did.
  const Stream* last_to_deliver_ = nullptr;
  TimePoint last_delivery_;
  TimePoint last_delivery_by_another_;
};

}  // namespace fftd
