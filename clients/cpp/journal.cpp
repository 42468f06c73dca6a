#include "clients/cpp/journal.hpp"

#include <algorithm>
#include <cmath>

namespace fftd::client {

Labels Journal::Context::labels_at(std::uint64_t sample) const {
  Labels at = labels;
  at.sample_index = index_of(sample);
  if (at.time_ns)
    *at.time_ns +=
        std::llround(static_cast<long double>(sample - first_sample) * 1e9L / at.sample_rate.value_or(1));
  return at;
}

Journal::Journal(const Settings& settings, std::uint64_t most_kept_bytes)
    : transform_(settings.transform), most_kept_bytes_(most_kept_bytes) {
  contexts_.push_back(
      {.labels = {.center_frequency = settings.center_frequency, .sample_rate = settings.sample_rate}});
}

void Journal::append(std::span<const std::byte> bytes, std::shared_ptr<const void> owner,
                     const Labels& labels) {
  if (!labels.empty() && end_ % transform_.sample_bytes() == 0) add_context(labels);
  blocks_.push_back({end_, bytes, std::move(owner), labels});
  end_ += bytes.size();
}

void Journal::add_context(const Labels& labels) {
  const std::uint64_t sample = end_ / transform_.sample_bytes();
  const Labels expected = contexts_.back().labels_at(sample);
  Context context{sample, labels.sample_index.value_or(contexts_.back().index_of(sample)), expected};
  if (labels.center_frequency) context.labels.center_frequency = labels.center_frequency;
  if (labels.sample_rate) context.labels.sample_rate = labels.sample_rate;
  const bool jumps = context.first_index != expected.sample_index;
  if (labels.time_ns || jumps) context.labels.time_ns = labels.time_ns;
  context.is_break = jumps || context.labels.center_frequency != expected.center_frequency ||
                     context.labels.sample_rate != expected.sample_rate;
  if (!context.is_break && !labels.time_ns) return;
  // A long hop may have stepped beyond this break, where framing starts afresh.
  if (context.is_break) answered_ = std::min(answered_, sample);
  // Of time stamps whose samples are no longer kept, only the last is of use.
  const std::uint64_t kept_from =
      (blocks_.empty() ? end_ : blocks_.front().position) / transform_.sample_bytes();
  if (contexts_.size() > 2 && !contexts_[1].is_break && contexts_[2].first_sample <= kept_from) {
    contexts_.erase(contexts_.begin() + 1);
  }
  contexts_.push_back(context);
}

const Journal::Block* Journal::next_to_send() const {
  return sent_blocks_ < blocks_.size() ? &blocks_[sent_blocks_] : nullptr;
}

void Journal::mark_sent() {
  ++sent_blocks_;
  forget();
}

void Journal::answered_by(const ResultInfo& result) {
  const std::uint64_t frames = result.averaged * result.rows + result.nonfinite;
  answer(result.sample_index, transform_.span_bytes(frames) / transform_.sample_bytes(),
         frames * transform_.hop);
}

void Journal::answered_by(const Gap& gap) {
  if (gap.reason == GapReason::source) {
    answer(gap.sample_index + gap.samples, 0, 0);
  } else {
    answer(gap.sample_index, 1, gap.samples);
  }
}

void Journal::answer(std::uint64_t index, std::uint64_t needed, std::uint64_t samples) {
  for (auto run = contexts_.begin(); run != contexts_.end();) {
    const auto next =
        std::find_if(run + 1, contexts_.end(), [](const Context& context) { return context.is_break; });
    const std::uint64_t run_end = next == contexts_.end() ? UINT64_MAX : next->first_sample;
    const std::uint64_t from = std::max(answered_, run->first_sample);
    const std::uint64_t skipped = index - run->index_of(from);
    if (index >= run->index_of(from) && from <= run_end && skipped + needed <= run_end - from) {
      // A long hop steps beyond the run, while a loss may go on into the next.
      answered_ = needed > 1 ? std::min(from + skipped + samples, run_end) : from + skipped + samples;
      break;
    }
    run = next;
  }
  forget();
}

std::uint64_t Journal::answered_before(std::uint64_t position, bool flushed) {
  const std::uint64_t taken = position / transform_.sample_bytes();
  const auto frames_before = [&](std::uint64_t end) {
    const std::uint64_t first_end = answered_ + transform_.frame_samples();
    return end < first_end ? 0 : (end - first_end) / transform_.hop + 1;
  };
  std::uint64_t rows = 0;
  for (const Context& context : contexts_) {
    if (context.first_sample > taken) break;
    if (!context.is_break || context.first_sample <= answered_) continue;
    if (const std::uint64_t frames = frames_before(context.first_sample); frames > 0)
      rows += (frames - 1) / transform_.average + 1;
    answered_ = context.first_sample;
  }
  const std::uint64_t frames = frames_before(taken);
  answered_ += (flushed ? frames : frames - frames % transform_.average) * transform_.hop;
  // A long hop steps beyond a break that the daemon has yet to take.
  const auto next_run = std::ranges::find_if(
      contexts_, [&](const Context& context) { return context.is_break && context.first_sample > taken; });
  if (next_run != contexts_.end()) answered_ = std::min(answered_, next_run->first_sample);
  forget();
  return rows + frames / transform_.average;
}

void Journal::forget() {
  while (contexts_.size() > 1 && contexts_[1].first_sample <= answered_) contexts_.pop_front();
  for (; sent_blocks_ > 0; --sent_blocks_, blocks_.pop_front()) {
    const Block& oldest = blocks_.front();
    const std::uint64_t end = oldest.position + oldest.bytes.size();
    if (end > answered_ * transform_.sample_bytes() && end_ - end < most_kept_bytes_) break;
  }
}

Journal::Restart Journal::rewind() {
  const std::uint64_t sample_bytes = transform_.sample_bytes();
  const std::uint64_t kept_from = blocks_.empty() ? end_ : blocks_.front().position;
  const std::uint64_t first = std::max(answered_, (kept_from + sample_bytes - 1) / sample_bytes);
  const Gap lost{contexts_.front().index_of(answered_), first - answered_, GapReason::disconnected};
  answered_ = first;
  forget();
  sent_blocks_ = 0;
  return {first * sample_bytes, contexts_.front().labels_at(first), lost};
}

}  // namespace fftd::client
