#include "clients/cpp/ledger.hpp"

#include <algorithm>
#include <cmath>

#include "config/band.hpp"

namespace fftd::client {

std::optional<std::int64_t> Ledger::Context::time_of(std::uint64_t index) const {
  if (!time_ns) return std::nullopt;
  // Unsigned, so that an absurd label wraps around instead of overflowing.
  const std::uint64_t passed =
      std::llround(static_cast<long double>(index - first_index) * 1e9L / sample_rate);
  return static_cast<std::int64_t>(passed + *time_ns);
}

Labels Ledger::Context::labels_at(std::uint64_t sample) const {
  return {index_of(sample), time_of(index_of(sample)), center_frequency, sample_rate};
}

Ledger::Ledger(const Settings& settings)
    : settings_(settings),
      context_{.center_frequency = settings.center_frequency, .sample_rate = settings.sample_rate},
      runs_{context_} {}

void Ledger::record(std::uint64_t bytes, const Labels& labels) {
  // The daemon refuses labels in mid-sample.
  if (!labels.empty() && written_bytes_ % sample_bytes() == 0) label(labels);
  written_bytes_ += bytes;
}

void Ledger::label(const Labels& labels) {
  const Context before = context_;
  const std::uint64_t sample = written();
  const std::uint64_t expected = before.index_of(sample);
  const std::uint64_t index = labels.sample_index.value_or(expected);
  const bool is_origin = sample == 0 && !was_given_an_index_;
  was_given_an_index_ |= labels.sample_index.has_value();

  context_ = {sample, index, labels.center_frequency.value_or(before.center_frequency),
              labels.sample_rate.value_or(before.sample_rate), labels.time_ns};
  // A jump back says nothing of the time, while a jump forward is time that passed.
  if (!labels.time_ns && index >= expected) context_.time_ns = before.time_of(is_origin ? expected : index);
  if (index > expected && !is_origin) jumps_.push_back({sample, {expected, index - expected}});
  if (index != expected || context_.center_frequency != before.center_frequency ||
      context_.sample_rate != before.sample_rate) {
    runs_.push_back(context_);
    // A long hop may have stepped beyond this break, where framing starts afresh.
    answered_ = std::min(answered_, sample);
    forget_answered_runs();
  }
}

Ledger::Stretch Ledger::stretch(std::size_t run) const {
  const bool ends_in_break = run + 1 < runs_.size();
  return {runs_[run], std::max(answered_, runs_[run].first), ends_in_break ? runs_[run + 1].first : written(),
          ends_in_break};
}

std::uint64_t Ledger::frames_in(const Stretch& stretch) const {
  const std::uint64_t first_end = stretch.start + settings_.transform.frame_samples();
  if (stretch.end < first_end) return 0;
  if (bins_in_band(settings_, stretch.run.sample_rate, stretch.run.center_frequency).count == 0) return 0;
  return (stretch.end - first_end) / settings_.transform.hop + 1;
}

void Ledger::take_frames(const Stretch& stretch, std::uint64_t frames) {
  if (frames == 0) return;
  const std::uint64_t frame = settings_.transform.frame_samples();
  const std::uint64_t hop = settings_.transform.hop;
  samples_used_ += std::min(stretch.start + frame - covered_, frame) + (frames - 1) * std::min(frame, hop);
  covered_ = stretch.start + (frames - 1) * hop + frame;
  answered_ = std::min(stretch.start + frames * hop, stretch.ends_in_break ? stretch.end : UINT64_MAX);
}

void Ledger::forget_answered_runs() {
  while (runs_.size() > 1 && runs_[1].first <= answered_) runs_.pop_front();
}

void Ledger::answer(const ResultInfo& result) {
  const std::uint64_t frames = result.averaged * result.rows + result.nonfinite;
  for (std::size_t run = 0; run < runs_.size(); ++run) {
    Stretch rest = stretch(run);
    const std::uint64_t skipped = result.sample_index - rest.run.index_of(rest.start);
    if (rest.start >= rest.end || skipped >= rest.end - rest.start) continue;
    rest.start += skipped;
    if (frames_in(rest) < frames) continue;
    take_frames(rest, frames);
    break;
  }
  forget_answered_runs();
}

void Ledger::answer(const Gap& gap) {
  if (gap.reason == GapReason::source) {
    // The daemon joins jumps that have no sample between them.
    for (std::uint64_t reported = 0; !jumps_.empty() && reported < gap.samples; jumps_.pop_front()) {
      reported += jumps_.front().gap.samples;
      answered_ = std::max(answered_, jumps_.front().next_sample);
    }
  } else {
    for (std::size_t run = 0; run < runs_.size(); ++run) {
      const Stretch rest = stretch(run);
      const std::uint64_t resumed =
          rest.start + gap.sample_index + gap.samples - rest.run.index_of(rest.start);
      // A gap also takes the sample that is only partly written.
      if (resumed <= rest.start || resumed > rest.end + 1) continue;
      answered_ = resumed;
      break;
    }
  }
  forget_answered_runs();
}

std::uint64_t Ledger::answer_until(std::uint64_t sample, bool flushed) {
  const std::uint64_t average = settings_.transform.average;
  std::uint64_t rows = 0;
  for (std::size_t run = 0; run < runs_.size(); ++run) {
    const Stretch rest = stretch(run);
    std::uint64_t frames = frames_in({rest.run, rest.start, std::min(rest.end, sample)});
    if (!flushed && !(rest.ends_in_break && rest.end <= sample)) frames -= frames % average;
    take_frames(rest, frames);
    rows += (frames + average - 1) / average;
  }
  forget_answered_runs();
  return rows;
}

std::vector<Gap> Ledger::give_up_before(std::uint64_t sample) {
  std::vector<Gap> gaps;
  const auto add_jumps_until = [&](std::uint64_t last) {
    for (; !jumps_.empty() && jumps_.front().next_sample <= last; jumps_.pop_front())
      gaps.push_back(jumps_.front().gap);
  };
  for (std::size_t run = 0; run < runs_.size(); ++run) {
    const Stretch rest = stretch(run);
    const std::uint64_t start = std::max(rest.start, covered_);
    const std::uint64_t end = std::min(rest.end, sample);
    if (start >= end) continue;
    add_jumps_until(start);
    gaps.push_back({rest.run.index_of(start), end - start, GapReason::disconnected});
  }
  add_jumps_until(sample);
  answered_ = sample;
  forget_answered_runs();
  return gaps;
}

}  // namespace fftd::client
