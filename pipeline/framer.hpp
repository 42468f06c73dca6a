#pragma once

#include <deque>
#include <functional>
#include <variant>
#include <vector>

#include "config/settings.hpp"
#include "pipeline/frame_span.hpp"
#include "pipeline/stream_clocks.hpp"

namespace fftd {

struct Tuning {
  double sample_rate = 1;
  double center_frequency = 0;

  bool operator==(const Tuning&) const = default;
};

/// Frames for one job, and the labels of the rows that they complete.
struct Cut {
  /// From `row` on, times follow another stamp of the sender's.
  struct Restamp {
    std::uint32_t row = 0;
    std::optional<std::int64_t> time_ns;
  };

  FrameSpan span;
  /// Of the first frame.
  std::uint64_t position = 0;
  Tuning tuning;
  /// Of the first row's first sample.
  std::uint64_t sample_index = 0;
  std::optional<std::int64_t> time_ns;
  std::vector<Restamp> restamps;
  /// When the block that completed the first row was read.
  TimePoint loaded;
  /// The stream's samples that lie in a row, once this cut's rows are out.
  std::uint64_t samples_in_rows = 0;
};

/// Decides which samples form frames, rows and gaps, and accounts for each. It sees positions, never samples.
class Framer {
 public:
  /// Samples under a tuning that is not `wanted` form no frames, and count as unused. The first is wanted.
  Framer(const Transform& transform, Tuning tuning, std::function<bool(const Tuning&)> wanted = {});

  // Input, in the order it was sent.

  /// Labels the next sample. It is a break if they differ from what was expected.
  void label(const Labels& labels, TimePoint now);
  /// The samples before `end` have come.
  void accept(std::uint64_t end, TimePoint now);
  /// Those not yet accepted before `end` never will be.
  void lose(std::uint64_t end, GapReason reason, TimePoint now);
  void finish(TimePoint now);
  /// True while no further break can be remembered.
  [[nodiscard]] bool full() const { return runs_.size() + notices_.size() >= kMostMarks; }

  // Giving up on samples that are waiting.

  void shed_before(std::uint64_t position, TimePoint now);
  /// Sheds the frames that were complete before `time`.
  void shed_older_than(TimePoint time, TimePoint now);
  /// Ends the stream with no further cut. Only gaps remain.
  void abandon(TimePoint now);

  // Output. Gaps and cuts come in the order of their samples.

  std::optional<Gap> take_gap();
  /// Whether `cut` has something to give, when the samples before `ready` are in the ring.
  [[nodiscard]] bool can_cut(std::uint64_t ready, std::uint64_t max_rows) const;
  Cut cut(std::uint64_t ready, std::uint32_t max_frames, std::uint64_t max_rows);
  /// Of the next cut, if there is one.
  [[nodiscard]] Tuning next_tuning() const;
  [[nodiscard]] bool drained() const { return runs_.empty() && notices_.empty(); }

  /// No later cut reads a sample before this one.
  [[nodiscard]] std::uint64_t needed_from() const { return runs_.empty() ? received_ : next_frame_; }
  [[nodiscard]] std::uint64_t samples_in() const { return received_ - lost_; }
  /// The part of `samples_in` that can no longer be shed.
  [[nodiscard]] std::uint64_t samples_taken() const { return used_ + unused_; }
  [[nodiscard]] std::uint64_t samples_unused() const { return unused_; }
  /// By the sender's newest stamp.
  [[nodiscard]] std::optional<std::int64_t> time_of(std::uint64_t sample_index) const {
    return clock_.newest().time_of(sample_index);
  }

 private:
  static constexpr std::uint64_t kOpen = UINT64_MAX;

  /// Unbroken samples.
  struct Run {
    /// What was lost just before; nothing if its `samples` is 0.
    Gap gap;
    std::uint64_t begin = 0;
    std::uint64_t end = kOpen;
    std::uint64_t first_index = 0;
    Tuning tuning;
    TimePoint ended;
    bool wanted = true;

    [[nodiscard]] std::uint64_t index_of(std::uint64_t position) const {
      return first_index + position - begin;
    }
  };

  void break_run(Run next, TimePoint now);
  void settle();
  void enter_run();
  void leave_run(std::uint64_t end, TimePoint ended);
  void announce(const Gap& gap);
  [[nodiscard]] std::uint64_t frames_before(std::uint64_t end) const;
  [[nodiscard]] std::uint64_t frames_to_cut(std::uint64_t ready, std::uint64_t max_rows) const;
  [[nodiscard]] std::uint64_t newly_used_by(std::uint64_t frames) const;
  [[nodiscard]] Cut cut_at_open_row() const;
  void open_row_at(std::uint64_t position);

  const std::uint64_t frame_samples_;
  const std::uint64_t hop_;
  const std::uint64_t average_;
  const std::function<bool(const Tuning&)> wanted_;

  /// The first is being cut, and the last is being received.
  std::deque<Run> runs_;
  /// Gaps and unfinished averages that must leave before the first run's frames.
  std::deque<std::variant<Gap, Cut>> notices_;
  ArrivalLog arrivals_;
  SampleClock clock_;
  bool indexed_ = false;

  std::uint64_t next_frame_ = 0;
  /// The end of the last frame, or the start of a run that has had none.
  std::uint64_t covered_ = 0;
  struct {
    std::uint64_t frames = 0;
    std::uint64_t sample_index = 0;
    std::optional<std::int64_t> time_ns;
  } open_row_;

  std::uint64_t received_ = 0;
  std::uint64_t lost_ = 0;
  std::uint64_t used_ = 0;
  std::uint64_t unused_ = 0;
};

}  // namespace fftd
