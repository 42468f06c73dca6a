#pragma once

#include <deque>
#include <vector>

#include "pipeline/stream.hpp"

namespace fftd {

/// A batch whose stages were timed.
struct TimedBatch {
  std::size_t slot = 0;
  std::uint32_t frames = 0;
  StageTimes times;
};

/// Fills one back end's slots with batches. It batches whatever is waiting, and never waits for more.
/// The stream that has had the least of the back end goes first, so a light one overtakes any heavy one.
/// It belongs to the data thread.
class Scheduler {
 public:
  explicit Scheduler(Backend& backend) : backend_(backend), slots_(backend.slots()) {}

  void add(Stream& stream) { members_.push_back({&stream}); }
  void remove(const Stream& stream);

  /// Each returns whether it did anything. If the back end fails, so does every stream on it.
  bool collect(TimePoint now);
  bool dispatch(TimePoint now);
  void check_health(TimePoint now);

  [[nodiscard]] Backend& backend() const { return backend_; }
  [[nodiscard]] bool busy() const { return busy_slots_ > 0; }
  [[nodiscard]] const std::optional<Error>& failure() const { return failure_; }
  [[nodiscard]] const std::deque<TimedBatch>& timeline() const { return timeline_; }

 private:
  struct Member {
    Stream* stream;
    /// Bytes moved for it, raised to `served_floor_` so that idleness earns no credit.
    double served = 0;
  };
  struct Slot {
    Batch batch;
    /// Empty while the slot is free.
    std::vector<Work*> works;
  };

  bool fill(Slot& slot, TimePoint now);
  void release(Slot& slot);
  [[nodiscard]] bool has_room(const Plan& plan) const;
  void fail(const Error& error, TimePoint now);

  Backend& backend_;
  std::vector<Slot> slots_;
  std::size_t busy_slots_ = 0;
  std::vector<Member> members_;
  std::vector<Member*> ready_;
  double served_floor_ = 0;
  std::deque<TimedBatch> timeline_;
  std::optional<Error> failure_;
};

}  // namespace fftd
