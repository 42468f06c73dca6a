#include "pipeline/result_writer.hpp"

#include <algorithm>

#include "pipeline/stream_layout.hpp"

namespace fftd {
namespace {

std::optional<std::int64_t> nanoseconds_of(const std::optional<Interval>& stage) {
  return stage ? std::optional(nanoseconds_between(stage->begin, stage->end)) : std::nullopt;
}

void write_events(const Job& job, const Plan& plan, const ResultInfo& info, std::uint32_t first_row,
                  StreamListener& listener) {
  // With these, a message stays within the largest header.
  constexpr std::size_t kMostInOneMessage = 256;
  const std::uint32_t end_row = first_row + info.rows;
  Events message;
  for (auto peak = std::ranges::lower_bound(job.peaks, first_row, {}, &Peak::row);
       peak != job.peaks.end() && peak->row < end_row; ++peak) {
    if (message.events.size() == kMostInOneMessage) listener.on_events(std::exchange(message, {}));
    message.events.push_back(plan.events->describe(*peak, info, peak->row - first_row));
  }
  if (end_row == job.span.rows) message.omitted = job.omitted_peaks;
  if (!message.events.empty() || message.omitted > 0) listener.on_events(message);
}

}  // namespace

/// One result for each stretch of rows that have the same count of good frames and follow one time stamp.
void ResultWriter::write(const Work& work, const Plan& plan, RowRing& ring, StreamListener& listener) {
  const Transform& transform = plan.transform;
  const Cut& cut = work.cut;
  const std::uint32_t rows = cut.span.rows;
  samples_clipped_ += work.job.clipped;
  if (rows == 0) return;
  const std::uint64_t spanned = cut.span.frames == 0 ? cut.span.carried : transform.average;
  const std::vector<std::uint64_t>& good = work.job.good_frames;

  ResultInfo info = describe_rows(transform, cut.tuning, work.job.band);
  info.row_step = transform.hop * (transform.average == kAverageAll ? spanned : transform.average);
  info.latency_ns = {.queue = std::max<std::int64_t>(nanoseconds_between(cut.loaded, work.submitted), 0),
                     .h2d = nanoseconds_of(work.times.h2d),
                     .compute = nanoseconds_of(work.times.compute),
                     .d2h = nanoseconds_of(work.times.d2h)};
  Cut::Restamp stamp{0, cut.time_ns};
  auto next_stamp = cut.restamps.begin();
  for (std::uint32_t first = 0; first < rows; first += info.rows) {
    if (next_stamp != cut.restamps.end() && next_stamp->row == first) stamp = *next_stamp++;
    const std::uint32_t stamp_end = next_stamp != cut.restamps.end() ? next_stamp->row : rows;
    std::uint32_t end = good.empty() ? stamp_end : first + 1;
    while (end < stamp_end && good[end] == good[first]) ++end;

    info.seq = results_out_++;
    info.rows = end - first;
    info.sample_index = cut.sample_index + first * info.row_step;
    info.time_ns = time_after(stamp.time_ns, (first - stamp.row) * info.row_step, cut.tuning.sample_rate);
    info.averaged = good.empty() ? spanned : good[first];
    info.nonfinite = (spanned - info.averaged) * info.rows;
    info.clipped = samples_clipped_ - std::exchange(clipped_reported_, samples_clipped_);
    rows_out_ += info.rows;
    listener.on_result(info, cut.loaded, ring.lend(info.rows * transform.row_bytes(work.job.band.count)));
    if (!work.job.peaks.empty()) write_events(work.job, plan, info, first, listener);
  }
  samples_in_rows_ = cut.samples_in_rows;
}

}  // namespace fftd
