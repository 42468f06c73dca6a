// The one interface to the GPU and the CPU. Each back end is a module, loaded at run time.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "common/clock.hpp"
#include "common/shared_memory.hpp"
#include "common/waker.hpp"
#include "config/band.hpp"
#include "config/engine_config.hpp"
#include "pipeline/frame_span.hpp"
#include "pipeline/memory_budget.hpp"
#include "pipeline/stages/events.hpp"
#include "pipeline/stages/window.hpp"

namespace fftd {

/// Whatever a back end prepares for a Transform. Streams share it.
struct Plan {
  Plan(const Transform& planned, const WindowSums& sums) : transform(planned), window(sums) {
    if (planned.detects()) events.emplace(planned);
  }
  Plan(const Plan&) = delete;
  Plan& operator=(const Plan&) = delete;
  virtual ~Plan() = default;

  [[nodiscard]] double noise_bandwidth_bins() const {
    return transform.size * window.sum_of_squares / (window.sum * window.sum);
  }

  const Transform transform;
  const WindowSums window;
  std::optional<EventEstimator> events;
  /// What one batch may hold. A job of no frames counts as one frame.
  std::uint32_t max_frames = 1;
  std::uint32_t max_jobs = 1;
  /// How many batches may be in flight at once.
  std::uint32_t max_batches = UINT32_MAX;
};

/// Whatever a back end keeps for one stream, such as its running average.
struct StreamState {
  StreamState() = default;
  StreamState(const StreamState&) = delete;
  StreamState& operator=(const StreamState&) = delete;
  virtual ~StreamState() = default;
};

/// Consecutive frames of one stream.
struct Job {
  StreamState* stream = nullptr;
  FrameSpan span;
  /// The first frame, in the stream's sample ring, and its offset in the stream's run of bytes.
  const std::byte* input = nullptr;
  std::uint64_t input_position = 0;
  /// Room for `span.rows` rows, in the stream's row ring.
  std::byte* output = nullptr;
  /// Never empty.
  BinRange band;
  /// Multiplies complex bins, or linear power.
  double scale = 1;

  /// From the back end: each completed row's finite frames. Left empty for integer formats.
  std::vector<std::uint64_t> good_frames;
  /// From the back end: clipped samples that no earlier frame held.
  std::uint64_t clipped = 0;
  /// From the back end: in order of row, channel and place, and the count of those beyond `max_events`.
  std::vector<Peak> peaks;
  std::uint64_t omitted_peaks = 0;
};

struct Interval {
  TimePoint begin;
  TimePoint end;
};

struct StageTimes {
  std::optional<Interval> h2d, compute, d2h;
};

/// Jobs of one plan, at most one for each stream.
struct Batch {
  Plan* plan = nullptr;
  std::vector<Job*> jobs;
  std::uint32_t frames = 0;
  /// No other batch was in flight, so the quickest way through beats the most efficient.
  bool alone = false;

  /// From the back end: the stages that it timed.
  StageTimes times;
};

/// The card has less memory to give than `limits` allow for.
class OutOfMemory : public Error {
 public:
  explicit OutOfMemory(const std::string& message) : Error(ErrorCode::backend_failed, message) {}
};

enum class PlanEffort : std::uint8_t { quick, thorough };

/// Any thread may call `make_plan` and `attach`, and destroy what they return. The rest is the data thread's.
/// All throw Error. One from `submit`, `finished` or `check_health` means that the back end is lost for good.
class Backend {
 public:
  Backend() = default;
  Backend(const Backend&) = delete;
  Backend& operator=(const Backend&) = delete;
  virtual ~Backend() = default;

  /// "gpu" or "cpu".
  [[nodiscard]] virtual std::string_view name() const = 0;
  [[nodiscard]] virtual std::string description() const = 0;

  /// What a plan and one stream of it take from `limits.memory`.
  [[nodiscard]] virtual std::uint64_t host_bytes(const Transform& transform) const = 0;
  virtual std::shared_ptr<Plan> make_plan(const Transform& transform, PlanEffort effort) = 0;
  /// The plan and the rings outlive the state.
  virtual std::unique_ptr<StreamState> attach(const Plan& plan, const MirroredRing& samples,
                                              const MirroredRing& rows) = 0;

  [[nodiscard]] virtual std::size_t slots() const = 0;
  /// The batch stays in place until its slot has finished. Slots may finish in any order.
  virtual void submit(std::size_t slot, Batch& batch) = 0;
  virtual bool finished(std::size_t slot) = 0;
  /// Called a few times a second, so that a failure is noticed while there is no work too.
  virtual void check_health() {}
  /// True if a slot finishes without waking the data thread.
  [[nodiscard]] virtual bool needs_polling() const = 0;
  /// Whether samples are best left in the host's caches for it.
  [[nodiscard]] virtual bool shares_caches() const { return true; }
};

/// All of it outlives the back end.
struct BackendContext {
  const EngineConfig& engine;
  MemoryBudget& host_memory;
  MemoryBudget& gpu_memory;
  Waker& waker;
};

/// A module's one export. It throws what keeps the back end from running on this host.
extern "C" [[gnu::visibility("default")]] Backend* fftd_create_backend(const BackendContext& context);

}  // namespace fftd
