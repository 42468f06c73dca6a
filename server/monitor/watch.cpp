#include "server/monitor/watch.hpp"

#include <algorithm>

namespace fftd::server {
namespace {

constexpr auto kSliceLength = std::chrono::milliseconds(50);
constexpr std::size_t kSlicesKept = 40;
constexpr std::size_t kMostTracesInSlice = 16;
constexpr std::size_t kMostEventsInSlice = 32;

/// A result of events alone has an axis but no bins. These are the ones that were examined.
ResultInfo with_examined_bins(ResultInfo info, const Settings& settings) {
  const Transform& transform = settings.transform;
  double bins = std::ceil(static_cast<double>(transform.bins()) / transform.pool);
  if (settings.band) bins = std::min(bins, (settings.band->high - info.axis->start) / info.axis->step + 1);
  info.bins = static_cast<std::uint32_t>(std::max(bins, 1.0));
  return info;
}

}  // namespace

void Watch::read(TimePoint deadline) {
  notes_.clear();
  tap_->take_notes([&](const RowTap::Note& note) {
    notes_.push_back(note);
    open_.rows += note.info.rows;
  });
  open_.rows += tap_->take_rows_missed();
  tap_->take_events([&](const Event& event) { keep(event); });
  // Newest first: those have the longest to live, and the order makes no difference to a maximum.
  for (std::size_t left = notes_.size(); left > 0 && read_result(notes_[left - 1], deadline);) --left;

  const TimePoint now = Clock::now();
  if (now - last_finished_ >= kSliceLength && (open_.rows > 0 || !open_.events.empty())) finish_slice(now);
}

/// False if older results are not worth trying.
bool Watch::read_result(const RowTap::Note& note, TimePoint deadline) {
  const ResultInfo& info = note.info;
  const Columns columns(info.bins > 0 ? info : with_examined_bins(info, tap_->settings), view_);
  Trace* trace = columns.bins > 0 ? trace_of(columns) : nullptr;
  if (info.bins == 0 || columns.bins == 0) {
    open_.rows_seen += info.rows;
    return true;
  }
  if (trace == nullptr) return true;

  const std::uint64_t channel_bytes = info.bins * bytes_of(info.dtype);
  const std::uint32_t first_channel = view_.channel.value_or(0);
  const std::uint32_t end_channel = view_.channel ? first_channel + 1 : info.channels;
  for (std::uint64_t row = info.rows; row-- > 0;) {
    const std::uint64_t position = note.position + row * info.channels * channel_bytes;
    if (Clock::now() > deadline || !tap_->ring.intact(position)) return false;
    row_levels_.assign(columns.count(), -HUGE_VAL);
    for (std::uint32_t channel = first_channel; channel < end_channel; ++channel)
      raise_levels(info, tap_->ring.at(position) + channel * channel_bytes, columns, row_levels_);
    if (!tap_->ring.intact(position)) return false;

    std::vector<double>& levels = trace->levels_db;
    levels.resize(columns.count(), -HUGE_VAL);
    std::ranges::transform(levels, row_levels_, levels.begin(), std::ranges::max);
    ++open_.rows_seen;
  }
  return true;
}

/// Null if the stream retunes more often than a slice has room for.
Trace* Watch::trace_of(const Columns& columns) {
  const auto found = std::ranges::find(open_.traces, columns, &Trace::columns);
  if (found != open_.traces.end()) return &*found;
  return open_.traces.size() < kMostTracesInSlice ? &open_.traces.emplace_back(Trace{columns}) : nullptr;
}

void Watch::keep(const Event& event) {
  if (event.channel != view_.channel.value_or(event.channel)) return;
  if (event.frequency < view_.low || event.frequency > view_.high) return;
  std::vector<Event>& events = open_.events;
  auto rival = std::ranges::find(events, event.frequency, &Event::frequency);
  if (rival == events.end() && events.size() < kMostEventsInSlice) {
    events.push_back(event);
    return;
  }
  if (rival == events.end()) rival = std::ranges::min_element(events, {}, &Event::level_db);
  if (event.level_db > rival->level_db) *rival = event;
}

void Watch::finish_slice(TimePoint now) {
  const Transform& transform = tap_->settings.transform;
  if (transform.rows) std::erase_if(open_.traces, [](const Trace& trace) { return trace.levels_db.empty(); });
  for (Trace& trace : open_.traces) {
    for (double& level : trace.levels_db) {
      if (!transform.db && level >= 0) level = 10 * std::log10(std::max(level, 1e-30));
    }
  }
  open_.time_ms = milliseconds_of(now);
  last_finished_ = now;
  auto slice = std::make_shared<const Slice>(std::exchange(open_, {}));
  const std::scoped_lock lock(mutex_);
  if (finished_.size() == kSlicesKept) finished_.pop_front();
  finished_.push_back(std::move(slice));
}

Slices Watch::slices_after(std::int64_t time_ms) const {
  const std::scoped_lock lock(mutex_);
  const auto is_newer = [&](const auto& slice) { return slice->time_ms > time_ms; };
  return {std::ranges::find_if(finished_, is_newer), finished_.end()};
}

}  // namespace fftd::server
