// The one interface to the GPU and the CPU. Each back end is a module, loaded at run time.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "common/clock.hpp"
#include "common/shared_memory.hpp"
#include "common/waker.hpp"
#include "config/engine_config.hpp"
#include "pipeline/card_ring.hpp"
#include "pipeline/lent_buffer.hpp"
#include "pipeline/recipe.hpp"
#include "pipeline/resident.hpp"

namespace fftd {

/// Whatever a back end prepares for a Recipe. Streams share it.
struct Plan {
  explicit Plan(Recipe planned) : recipe(std::move(planned)) {}
  Plan(const Plan&) = delete;
  Plan& operator=(const Plan&) = delete;
  virtual ~Plan() = default;

  const Recipe recipe;
  /// One for each of the recipe's chains. The planner fills it in.
  std::vector<Calibration> calibrations;
  /// False if a thorough plan would run faster.
  bool is_best = true;
  /// What one batch may hold. A job of no frames counts as one frame.
  std::uint32_t max_frames = 1;
  std::uint32_t max_jobs = 1;
  /// If it is larger, this replaces `max_frames` while at least half of the lane's slots are busy.
  std::uint32_t max_frames_when_busy = 0;
  /// How many batches may be in flight at once.
  std::uint32_t max_batches = UINT32_MAX;
};

/// A stream's memory, as a back end is shown it. All of it but `chain` outlives the StreamState.
struct Attachment {
  /// The products that share one plan.
  struct Branch {
    const Plan* plan;
    /// One for each of the plan's chains.
    std::vector<const MirroredRing*> rows;
    /// The stream's own first chain. A shared plan's may differ from it in what each job brings, such as a
    /// gain.
    const Chain* chain = nullptr;
  };

  const MirroredRing& samples;
  std::vector<Branch> branches;
};

/// Whatever a back end keeps for one stream, such as its running averages.
struct StreamState {
  StreamState() = default;
  StreamState(const StreamState&) = delete;
  StreamState& operator=(const StreamState&) = delete;
  virtual ~StreamState() = default;
};

/// What one product gets of a job.
struct Part {
  FrameSpan span;
  /// Room for `span.rows` rows: in `buffer`, or if that is null in the product's row ring.
  std::byte* output = nullptr;
  const LentBuffer* buffer = nullptr;
  /// Whether `output` is an address on the card, in a CardRing.
  bool on_card = false;
  std::uint64_t row_bytes = 0;
  BinRange band;
  /// Multiplies complex bins, or linear power.
  double scale = 1;
  /// For steps: the index of the first row's first sample, and what comes first after a break.
  Tuning tuning{};
  std::uint64_t row_index = 0;
  bool frames_follow_break = false;
  bool rows_follow_break = false;

  /// From the back end: each completed row's finite frames. Left empty for integer formats.
  std::vector<std::uint64_t> good_frames{};
  /// From the back end: the peaks in order of row, and the count of those beyond `max_events`.
  std::vector<Peak> peaks{};
  std::uint64_t omitted_peaks = 0;
  /// From the back end, for `samples`, which have no `good_frames`: whether any value is NaN.
  bool has_nan = false;
};

/// How long one of the user's steps took over some samples of the input.
struct StepTime {
  /// The name lives as long as the plan.
  std::string_view step;
  Clock::duration took{};
  std::uint64_t samples = 0;
};

/// Consecutive frames of one branch of a stream. Positions count the stream's bytes.
struct Job {
  StreamState* stream = nullptr;
  std::size_t branch = 0;
  std::uint32_t frames = 0;
  /// Samples at the start of `input` that an earlier job held too.
  std::uint32_t repeated_samples = 0;
  FilterStart filter;
  /// The first frame, or the history before it, and its position. It lies in `buffer`, or if that is null in
  /// the stream's sample ring.
  const std::byte* input = nullptr;
  const LentBuffer* buffer = nullptr;
  std::uint64_t input_position = 0;
  /// Neither this job nor a later one reads before `needed_from`. The ring is filled up to `ready_end`.
  std::uint64_t needed_from = 0;
  std::uint64_t ready_end = 0;
  /// One for each of the plan's chains.
  std::vector<Part> parts;

  /// From the back end: by channel, the clipped samples that no earlier frame held. Empty if there are none.
  std::vector<std::uint64_t> clipped{};
  /// From the back end: the steps that it timed, and the complaint of one that failed, which spoils the rows.
  std::vector<StepTime> step_times{};
  std::string failure{};
};

/// Samples in a stream's ring that its next job will start with. Positions count the stream's bytes.
struct Head {
  StreamState& stream;
  Lane lane;
  std::uint64_t start;
  std::uint64_t end;
};

struct Interval {
  TimePoint begin;
  TimePoint end;
};

/// When a batch was uploaded, computed and downloaded. A lone batch may have all of that as `compute`.
struct StageTimes {
  std::optional<Interval> h2d, compute, d2h;
};

/// Jobs of one plan, at most one for each stream.
struct Batch {
  Plan* plan = nullptr;
  std::vector<Job*> jobs;
  std::uint32_t frames = 0;
  /// No other batch was in flight in its lane, so the quickest way through beats the most efficient.
  bool alone = false;

  /// From the back end: how long the batch kept others from its lane, and the parts that were timed.
  Clock::duration busy{};
  StageTimes times;
};

/// The card has less memory to give than `limits` allow for.
class OutOfMemory : public Error {
 public:
  explicit OutOfMemory(const std::string& message) : Error(ErrorCode::backend_failed, message) {}
};

enum class PlanEffort : std::uint8_t { quick, thorough };

/// Any thread may call `make_plan`, `attach`, `pin`, `make_card_ring`, `make_resident` and what is const, and
/// destroy plans and states. The rest is the data thread's. All throw Error. One from `submit`, `finished` or
/// `check_health` means that the back end is lost for good.
class Backend {
 public:
  Backend() = default;
  Backend(const Backend&) = delete;
  Backend& operator=(const Backend&) = delete;
  virtual ~Backend() = default;

  /// "gpu" or "cpu".
  [[nodiscard]] virtual std::string_view name() const = 0;
  [[nodiscard]] virtual std::string description() const = 0;

  /// The least that a plan and one stream of it take from `limits.memory`.
  [[nodiscard]] virtual std::uint64_t host_bytes(const Recipe& recipe) const = 0;
  /// A guess at how long a lone frame takes, or a filter's block of them.
  [[nodiscard]] virtual Clock::duration frame_time(const Recipe& recipe) const = 0;
  /// How long a batch may take where others wait behind it. A frame that takes longer is a long frame.
  [[nodiscard]] virtual Clock::duration short_batch() const = 0;

  virtual std::shared_ptr<Plan> make_plan(const Recipe& recipe, PlanEffort effort) = 0;
  virtual std::unique_ptr<StreamState> attach(const Attachment& stream) = 0;

  /// Lets the card reach that memory, and gives its address there. The CPU has nothing to do.
  virtual std::shared_ptr<std::byte> pin(std::span<std::byte>) { return nullptr; }

  /// The `card_name` of a card whose memory clients can map. If it is empty, `make_card_ring` is never
  /// called.
  [[nodiscard]] virtual std::string shareable_card() const { return {}; }
  virtual CardRing make_card_ring(const CardRingSize&) { return {}; }

  /// Why that chain cannot have a resident beside so many others. Empty if it can.
  [[nodiscard]] virtual std::string obstacle_to_resident(const Chain&, std::size_t /*others*/) const {
    return "this back end has nothing to keep awake";
  }
  /// The stream has one product. Its memory and its state outlive the resident.
  virtual std::unique_ptr<Resident> make_resident(const Attachment&, StreamState&,
                                                  const std::shared_ptr<Doorbell>&) {
    return nullptr;
  }

  /// The slots of one lane. Those for long frames are numbered after those for short ones.
  [[nodiscard]] virtual std::size_t slots() const = 0;
  /// The batch stays in place until its slot has finished. Slots may finish in any order.
  virtual void submit(std::size_t slot, Batch& batch) = 0;
  virtual bool finished(std::size_t slot) = 0;
  /// Shows an idle back end the start of a frame whose rest is still to come.
  virtual void offer(const Head&) {}
  /// A batch is expected shortly, after a sleep that has left the host's caches cold.
  virtual void warm_up() {}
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
