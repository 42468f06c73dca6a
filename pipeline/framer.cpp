#include "pipeline/framer.hpp"

#include <algorithm>
#include <cassert>
#include <utility>

namespace fftd {
namespace {

/// Grows `earlier` by `later` if that is the same loss going on.
bool try_to_join(Gap& earlier, const Gap& later) {
  if (earlier.reason != later.reason || earlier.sample_index + earlier.samples != later.sample_index)
    return false;
  earlier.samples += later.samples;
  return true;
}

}  // namespace

Framer::Framer(const Transform& transform, Tuning tuning, std::function<bool(const Tuning&)> wanted)
    : frame_samples_(transform.frame_samples()),
      hop_(transform.hop),
      average_(transform.average),
      wanted_(std::move(wanted)) {
  runs_.push_back({.tuning = tuning});
}

void Framer::label(const Labels& labels, TimePoint now) {
  Run& last = runs_.back();
  if (labels.sample_index && received_ == 0 && !std::exchange(indexed_, true)) {
    last.first_index = *labels.sample_index;
    clock_.add({0, last.first_index, clock_.newest().time_ns, last.tuning.sample_rate});
  }
  const std::uint64_t expected = last.index_of(received_);
  const std::uint64_t index = labels.sample_index.value_or(expected);
  const Tuning tuning{labels.sample_rate.value_or(last.tuning.sample_rate),
                      labels.center_frequency.value_or(last.tuning.center_frequency)};

  // A jump back says nothing of the time, while a jump forward is time that passed.
  if (labels.time_ns || index < expected) {
    clock_.add({received_, index, labels.time_ns, tuning.sample_rate});
  } else if (tuning.sample_rate != last.tuning.sample_rate) {
    clock_.add({received_, index, clock_.newest().time_of(index), tuning.sample_rate});
  }
  if (index != expected || tuning != last.tuning) {
    const Gap gap{expected, index > expected ? index - expected : 0, GapReason::source};
    break_run({.gap = gap, .begin = received_, .first_index = index, .tuning = tuning}, now);
  }
}

void Framer::accept(std::uint64_t end, TimePoint now) {
  if (end <= received_) return;
  received_ = end;
  arrivals_.add(end, now);
  settle();
}

void Framer::lose(std::uint64_t end, GapReason reason, TimePoint now) {
  if (end <= received_) return;
  const Run& last = runs_.back();
  const Gap gap{last.index_of(received_), end - received_, reason};
  break_run({.gap = gap, .begin = end, .first_index = last.index_of(end), .tuning = last.tuning}, now);
  lost_ += gap.samples;
  received_ = end;
}

void Framer::finish(TimePoint now) {
  if (runs_.empty() || runs_.back().end != kOpen) return;
  runs_.back().end = received_;
  runs_.back().ended = now;
  settle();
}

void Framer::break_run(Run next, TimePoint now) {
  next.wanted = !wanted_ || wanted_(next.tuning);
  Run& last = runs_.back();
  Gap joined = last.gap;
  if (last.begin == received_ && joined.samples > 0 && try_to_join(joined, next.gap)) {
    last = next;
    last.gap = joined;
    return;
  }
  finish(now);
  runs_.push_back(next);
  if (runs_.size() == 1) enter_run();
}

void Framer::shed_before(std::uint64_t position, TimePoint now) {
  while (!runs_.empty()) {
    Run& run = runs_.front();
    const std::uint64_t from = std::max(covered_, next_frame_);
    const std::uint64_t to = std::min({position, run.end, received_});
    if (from >= to) return;
    leave_run(from, now);
    run.gap = {run.index_of(from), to - from, GapReason::overflow};
    run.first_index = run.index_of(to);
    run.begin = to;
    lost_ += to - from;
    enter_run();
    settle();
  }
}

void Framer::shed_older_than(TimePoint time, TimePoint now) {
  // Samples wait from when their frame is complete: a slow sender's are not stale.
  const std::uint64_t stale_end = arrivals_.end_before(time);
  while (!runs_.empty()) {
    const std::uint64_t frames = frames_before(stale_end);
    if (frames == 0) return;
    shed_before(next_frame_ + (frames - 1) * hop_ + frame_samples_, now);
  }
}

void Framer::abandon(TimePoint now) {
  finish(now);
  while (!runs_.empty()) {
    next_frame_ = runs_.front().end;
    settle();
  }
  std::erase_if(notices_, [](const auto& notice) { return std::holds_alternative<Cut>(notice); });
}

/// Leaves the runs that hold no further frame.
void Framer::settle() {
  while (!runs_.empty() && runs_.front().end != kOpen && frames_before(kOpen) == 0) {
    leave_run(runs_.front().end, runs_.front().ended);
    runs_.pop_front();
    if (!runs_.empty()) enter_run();
  }
  if (runs_.empty()) return;
  if (!runs_.front().wanted) next_frame_ = std::max(next_frame_, received_);
  // With a long hop, the next run's first frame may come before this run's next.
  const std::uint64_t next_start = std::min(next_frame_, received_);
  arrivals_.forget_below(next_start + frame_samples_);
  clock_.advance_to(next_start);
}

void Framer::enter_run() {
  Run& run = runs_.front();
  next_frame_ = covered_ = run.begin;
  announce(std::exchange(run.gap, {}));
}

void Framer::leave_run(std::uint64_t end, TimePoint ended) {
  unused_ += end - covered_;
  if (open_row_.frames == 0) return;
  Cut unfinished = cut_at_open_row();
  unfinished.span.rows = 1;
  unfinished.loaded = ended;
  unfinished.samples_in_rows = used_;
  notices_.emplace_back(std::move(unfinished));
  open_row_.frames = 0;
}

void Framer::announce(const Gap& gap) {
  if (gap.samples == 0) return;
  Gap* previous = notices_.empty() ? nullptr : std::get_if<Gap>(&notices_.back());
  if (previous == nullptr || !try_to_join(*previous, gap)) notices_.emplace_back(gap);
}

std::optional<Gap> Framer::take_gap() {
  if (notices_.empty() || !std::holds_alternative<Gap>(notices_.front())) return std::nullopt;
  const Gap gap = std::get<Gap>(notices_.front());
  notices_.pop_front();
  return gap;
}

/// The first run's uncut frames that lie wholly before `end`.
std::uint64_t Framer::frames_before(std::uint64_t end) const {
  if (!runs_.front().wanted) return 0;
  end = std::min({end, runs_.front().end, received_});
  return end < next_frame_ + frame_samples_ ? 0 : (end - next_frame_ - frame_samples_) / hop_ + 1;
}

std::uint64_t Framer::frames_to_cut(std::uint64_t ready, std::uint64_t max_rows) const {
  const std::uint64_t frames = frames_before(ready);
  if ((open_row_.frames + frames) / average_ <= max_rows) return frames;
  return (max_rows + 1) * average_ - open_row_.frames - 1;
}

bool Framer::can_cut(std::uint64_t ready, std::uint64_t max_rows) const {
  if (!notices_.empty()) return max_rows > 0 && std::holds_alternative<Cut>(notices_.front());
  return !runs_.empty() && frames_to_cut(ready, max_rows) > 0;
}

Tuning Framer::next_tuning() const {
  const Cut* unfinished = notices_.empty() ? nullptr : std::get_if<Cut>(&notices_.front());
  if (unfinished != nullptr) return unfinished->tuning;
  return runs_.empty() ? Tuning{} : runs_.front().tuning;
}

std::uint64_t Framer::newly_used_by(std::uint64_t frames) const {
  if (frames == 0) return 0;
  const std::uint64_t by_first = std::min(frame_samples_, next_frame_ + frame_samples_ - covered_);
  return by_first + (frames - 1) * std::min(frame_samples_, hop_);
}

Cut Framer::cut_at_open_row() const {
  return {.span = {.carried = open_row_.frames},
          .position = next_frame_,
          .tuning = runs_.front().tuning,
          .sample_index = open_row_.sample_index,
          .time_ns = open_row_.time_ns};
}

void Framer::open_row_at(std::uint64_t position) {
  clock_.advance_to(position);
  open_row_.sample_index = runs_.front().index_of(position);
  open_row_.time_ns = clock_.current().time_of(open_row_.sample_index);
}

Cut Framer::cut(std::uint64_t ready, std::uint32_t max_frames, std::uint64_t max_rows) {
  assert(can_cut(ready, max_rows));
  if (!notices_.empty()) {
    Cut unfinished = std::get<Cut>(std::move(notices_.front()));
    notices_.pop_front();
    return unfinished;
  }
  if (open_row_.frames == 0) open_row_at(next_frame_);
  Cut cut = cut_at_open_row();
  FrameSpan& span = cut.span;
  span.frames = std::min<std::uint64_t>(frames_to_cut(ready, max_rows), max_frames);
  span.repeated_samples = frame_samples_ - newly_used_by(1);
  span.rows = (span.carried + span.frames) / average_;
  const auto start_of = [&](std::uint32_t row) {
    return next_frame_ + span.frames_before(row, average_) * hop_;
  };

  for (std::uint32_t row = 1; row < span.rows && (clock_.has_later() || row == 1); ++row) {
    // The first row may have opened under a stamp that is no longer the current one.
    const bool restamped = clock_.advance_to(start_of(row)) || (row == 1 && span.carried > 0);
    const auto time_ns = clock_.current().time_of(runs_.front().index_of(start_of(row)));
    if (restamped && (time_ns || cut.time_ns)) cut.restamps.push_back({row, time_ns});
  }
  open_row_.frames = (span.carried + span.frames) % average_;
  if (span.rows > 0) {
    cut.loaded = arrivals_.complete_at(start_of(1) - hop_ + frame_samples_);
    cut.samples_in_rows = used_ + newly_used_by(span.frames_before(span.rows, average_));
    if (open_row_.frames > 0) open_row_at(start_of(span.rows));
  }

  const std::uint64_t used = newly_used_by(span.frames);
  const std::uint64_t end = next_frame_ + (span.frames - 1) * hop_ + frame_samples_;
  used_ += used;
  unused_ += end - covered_ - used;
  covered_ = end;
  next_frame_ += span.frames * hop_;
  settle();
  return cut;
}

}  // namespace fftd
