#pragma once

#include <atomic>
#include <deque>
#include <future>
#include <map>
#include <mutex>

#include "common/worker_pool.hpp"
#include "pipeline/backend.hpp"

namespace fftd {

struct RingSizes {
  std::uint64_t sample_bytes = 0;
  std::uint64_t row_bytes = 0;
};

/// What a stream needs that is slow to make or to free.
struct StreamResources {
  explicit StreamResources(RingSizes sizes)
      : sample_file(make_sealed_file(sizes.sample_bytes)),
        row_file(make_sealed_file(sizes.row_bytes)),
        samples(sample_file),
        rows(row_file) {}

  /// For a client that maps the rings too. They are closed once the stream is open.
  Descriptor sample_file;
  Descriptor row_file;
  MirroredRing samples;
  MirroredRing rows;
  std::shared_ptr<Plan> plan;
  std::unique_ptr<StreamState> state;
};

/// Makes and frees plans and rings on threads of its own, so that opening a stream stalls no other.
/// Any thread may call it. `mutex_` guards the containers, and is taken after a Cached's or `freeing_`.
class Planner {
 public:
  explicit Planner(Waker& waker) : waker_(waker) {}

  /// Waits for the plan. Those who ask for the same transform share one.
  std::shared_ptr<Plan> plan(Backend& backend, const Transform& transform, PlanEffort effort);
  std::future<std::unique_ptr<StreamResources>> prepare(Backend& backend, const Transform& transform,
                                                        RingSizes sizes);
  void retire(std::unique_ptr<StreamResources> resources);

  /// Calls `attempt`. If memory is short, frees the plans that no stream uses and calls it once more.
  template <class Attempt>
  auto making_room(Attempt attempt) {
    try {
      return attempt();
    } catch (const Error& error) {
      if (error.code() != ErrorCode::overloaded && dynamic_cast<const OutOfMemory*>(&error) == nullptr) throw;
    }
    free_unused();
    try {
      return attempt();
    } catch (const OutOfMemory&) {
      last_out_of_memory_ = Clock::now();
      throw;
    }
  }

  [[nodiscard]] TimePoint last_out_of_memory() const { return last_out_of_memory_; }

 private:
  struct Cached {
    std::mutex planning;
    std::weak_ptr<Plan> plan;
  };

  void free_retired();
  void free_unused();

  Waker& waker_;
  std::atomic<TimePoint> last_out_of_memory_ = TimePoint::min();
  std::mutex freeing_;  // held until what was retired is really free
  std::mutex mutex_;
  std::map<std::pair<Backend*, Transform>, std::shared_ptr<Cached>> cache_;
  /// Kept for clients that open the same settings again and again.
  std::deque<std::shared_ptr<Plan>> recent_;
  std::vector<std::unique_ptr<StreamResources>> retired_;
  WorkerPool threads_{3};
};

}  // namespace fftd
