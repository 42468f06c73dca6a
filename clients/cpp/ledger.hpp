#pragma once

#include <deque>
#include <vector>

#include "config/settings.hpp"

namespace fftd::client {

/// Follows the daemon's framing, to know which samples are answered and where another daemon must start.
/// A sample's number counts the samples written before it. Its index is what the labels make of that.
class Ledger {
 public:
  /// What the labels so far say of the samples from the number `first` on.
  struct Context {
    std::uint64_t first = 0;
    std::uint64_t first_index = 0;
    double center_frequency = 0;
    double sample_rate = 1;
    std::optional<std::int64_t> time_ns;

    [[nodiscard]] std::uint64_t index_of(std::uint64_t sample) const { return first_index + sample - first; }
    [[nodiscard]] std::optional<std::int64_t> time_of(std::uint64_t index) const;
    [[nodiscard]] Labels labels_at(std::uint64_t sample) const;
  };

  explicit Ledger(const Settings& settings);

  void record(std::uint64_t bytes, const Labels& labels);

  void answer(const ResultInfo& result);
  void answer(const Gap& gap);
  /// For a stream whose results go elsewhere: answers the rows that lie before `sample`, and counts them.
  /// `flushed` says that the unfinished average has left too.
  std::uint64_t answer_until(std::uint64_t sample, bool flushed);
  /// Makes `sample` the first unanswered one. Returns the gaps that no daemon will now report, in order.
  std::vector<Gap> give_up_before(std::uint64_t sample);

  [[nodiscard]] const Settings& settings() const { return settings_; }
  /// Of the last sample written.
  [[nodiscard]] const Context& context() const { return context_; }
  [[nodiscard]] std::uint64_t sample_bytes() const { return settings_.transform.sample_bytes(); }
  [[nodiscard]] std::uint64_t written_bytes() const { return written_bytes_; }
  [[nodiscard]] std::uint64_t written() const { return written_bytes_ / sample_bytes(); }
  /// Where the first unanswered frame starts. With a long hop that may not be written yet.
  [[nodiscard]] std::uint64_t answered() const { return answered_; }
  /// Those in an answered frame.
  [[nodiscard]] std::uint64_t samples_used() const { return samples_used_; }

 private:
  /// The unanswered part of a run of samples with no break.
  struct Stretch {
    Context run;
    std::uint64_t start = 0;
    std::uint64_t end = 0;
    bool ends_in_break = false;
  };

  /// A step forward in the index that the daemon has yet to report.
  struct Jump {
    std::uint64_t next_sample = 0;
    Gap gap;
  };

  void label(const Labels& labels);
  [[nodiscard]] Stretch stretch(std::size_t run) const;
  [[nodiscard]] std::uint64_t frames_in(const Stretch& stretch) const;
  void take_frames(const Stretch& stretch, std::uint64_t frames);
  void forget_answered_runs();

  const Settings settings_;
  Context context_;
  bool was_given_an_index_ = false;
  /// The context at each break, from the run that holds `answered_` on.
  std::deque<Context> runs_;
  std::deque<Jump> jumps_;
  std::uint64_t written_bytes_ = 0;
  std::uint64_t answered_ = 0;
  /// Where the last answered frame ends.
  std::uint64_t covered_ = 0;
  std::uint64_t samples_used_ = 0;
};

}  // namespace fftd::client
