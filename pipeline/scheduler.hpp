#pragma once

#include <array>
#include <deque>
#include <vector>

#include "pipeline/stream.hpp"

namespace fftd {

/// A batch whose upload, transform and download were timed.
struct TimedBatch {
  std::size_t slot = 0;
  std::uint32_t frames = 0;
  StageTimes times;
};

/// Fills one back end's slots with batches. It batches whatever is waiting, and never waits for more.
/// In each lane, the stream that has had the least time goes first, so a light one overtakes any heavy one.
/// It belongs to the data thread.
class Scheduler {
 public:
  explicit Scheduler(Backend& backend);

  void add(Stream& stream) { queue_of(stream).members.push_back(&stream); }
  void remove(const Stream& stream);

  /// Each returns whether it did anything. If the back end fails, so does every stream on it.
  bool collect(TimePoint now);
  bool dispatch(std::span<Stream* const> stirred, TimePoint now);
  /// While the back end has nothing else to do, it is shown the frames that have come in part.
  void offer_heads(std::span<Stream* const> stirred, TimePoint now);
  void warm_up(TimePoint now);
  void check_health(TimePoint now);

  [[nodiscard]] Backend& backend() const { return backend_; }
  [[nodiscard]] bool busy() const { return queues_[0].busy_slots + queues_[1].busy_slots > 0; }
  [[nodiscard]] const std::optional<Error>& failure() const { return failure_; }
  [[nodiscard]] const std::deque<TimedBatch>& timeline() const { return timeline_; }

 private:
  /// A job in flight, and the time that its stream was charged in advance.
  struct Ticket {
    Stream* stream;
    Branch* branch;
    std::shared_ptr<Work> work{};
    Clock::duration charged{};
  };
  struct Slot {
    /// As the back end numbers it.
    std::size_t number = 0;
    Batch batch;
    /// Empty while the slot is free.
    std::vector<Ticket> tickets;
  };
  /// The streams and slots of one lane.
  struct Queue {
    std::vector<Stream*> members;
    std::vector<Slot> slots;
    std::size_t busy_slots = 0;
    Clock::duration least_served{};
  };

  Queue& queue_of(const Stream& stream) { return queues_.at(static_cast<std::size_t>(stream.lane())); }
  [[nodiscard]] Clock::duration longest_batch(const Queue& queue) const;
  bool fill(Queue& queue, Slot& slot, std::span<Stream* const> stirred, TimePoint now);
  void release(Queue& queue, Slot& slot);
  void fail(const Error& error, TimePoint now);

  Backend& backend_;
  std::array<Queue, kLanes> queues_;
  std::vector<Ticket> ready_;
  std::deque<TimedBatch> timeline_;
  std::optional<Error> failure_;
};

}  // namespace fftd
