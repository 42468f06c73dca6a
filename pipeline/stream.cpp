#include "pipeline/stream.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "pipeline/stream_layout.hpp"

namespace fftd {

Stream::Stream(const StreamOptions& options, Backend& backend, const StreamServices& services)
    : settings_(options.settings),
      in_place_(options.in_place),
      backend_(backend),
      services_(services),
      framer_(transform_, {settings_.sample_rate, settings_.center_frequency},
              [this](const Tuning& tuning) { return band_at(tuning).count > 0; }),
      intake_(services.max_block_bytes, backend.shares_caches(), services.memory, services.waker) {
  const RingSizes rings = in_place_
                              ? in_place_ring_sizes(transform_, services.max_block_bytes, options.ring_bytes)
                              : copied_ring_sizes(transform_);
  window_bytes_ = in_place_ ? rings.sample_bytes : services.max_block_bytes;
  const std::uint64_t beside_rings = in_place_ ? 0 : window_bytes_;
  services.memory.require_possible(beside_rings + rings.bytes() + backend.host_bytes(transform_));
  window_memory_ = services.planner.reserve_at_once(beside_rings);
  preparing_ = services.planner.prepare(backend, transform_, rings, abandoning_.get_token());
}

Stream::~Stream() {
  listener_.reset();
  if (resources_) services_.planner.retire(std::move(resources_));
}

void Stream::push(Block block) {
  try {
    label(block);
    if (block.bytes > services_.max_block_bytes) {
      throw Error(ErrorCode::too_large, fmt::format("the block has {} bytes, but max_block_bytes is {}",
                                                    block.bytes, services_.max_block_bytes));
    }
  } catch (const Error&) {
    refuse(block.bytes, block.loaded);
    throw;
  }
  if (!in_place_ && settings_.overflow == Overflow::block && !intake_.make_room(block.bytes)) {
    lose(block.bytes, GapReason::overflow, block.loaded);
    return;
  }
  if (!in_place_) intake_.add(received_bytes_, {block.data, block.bytes}, std::move(block.owner));
  newest_block_position_ = std::exchange(received_bytes_, received_bytes_ + block.bytes);
  framer_.accept(received_bytes_ / transform_.sample_bytes(), block.loaded);
}

void Stream::label(const Block& block) {
  if (framer_.full()) {
    throw Error(ErrorCode::overloaded,
                fmt::format("{} breaks are waiting already; read the results", kMostMarks));
  }
  if (block.labels.empty()) return;
  const double rate = block.labels.sample_rate.value_or(1);
  if (!(rate >= kLowestRate && rate <= kHighestRate) ||
      !std::isfinite(block.labels.center_frequency.value_or(0))) {
    throw Error(ErrorCode::bad_message, "the block's sample_rate or center_frequency is out of range");
  }
  if (const std::uint64_t offset = received_bytes_ % transform_.sample_bytes(); offset != 0) {
    throw Error(ErrorCode::bad_message,
                fmt::format("the block starts in mid-sample, {} bytes into one of {}, so it cannot carry "
                            "sample_index, time_ns or center_frequency",
                            offset, transform_.sample_bytes()));
  }
  framer_.label(block.labels, block.loaded);
}

void Stream::refuse(std::uint64_t bytes, TimePoint now) { lose(bytes, GapReason::refused, now); }

void Stream::lose(std::uint64_t bytes, GapReason reason, TimePoint now) {
  if (bytes == 0) return;
  // Lost bytes keep their place in the run, so later ones stay aligned. A sample that lost any byte is lost.
  received_bytes_ += bytes;
  framer_.lose((received_bytes_ - 1) / transform_.sample_bytes() + 1, reason, now);
}

void Stream::finish(CloseReason reason, TimePoint now) {
  if (close_reason_) return;
  close_reason_ = reason;
  framer_.finish(now);
}

void Stream::fail(const Error& error, TimePoint now) {
  if (failure_) return;
  failure_ = error;
  close_reason_ = CloseReason::failed;
  framer_.abandon(now);
  abandoning_.request_stop();
}

Totals Stream::totals() const {
  const std::uint64_t samples_in = framer_.samples_in();
  return {.samples_in = samples_in,
          .samples_unused = failure_ ? samples_in - results_.samples_in_rows() : framer_.samples_unused(),
          .samples_dropped = samples_dropped_,
          .rows_out = results_.rows_out(),
          .trailing_bytes = received_bytes_ % transform_.sample_bytes(),
          .samples_clipped = results_.samples_clipped()};
}

std::uint64_t Stream::samples_kept() const {
  return settings_.overflow == Overflow::drop ? framer_.samples_taken() : framer_.samples_in();
}

std::uint64_t Stream::needed_byte() const {
  return framer_.drained() ? received_bytes_
                           : std::min(framer_.needed_from() * transform_.sample_bytes(), received_bytes_);
}

std::uint64_t Stream::in_use_from() const {
  for (const auto& entry : outbox_) {
    const Work* work = std::get_if<Work>(&entry);
    if (work != nullptr && !work->done && work->job.span.frames > 0) return work->job.input_position;
  }
  return needed_byte();
}

std::uint64_t Stream::ready_samples() const {
  return intake_.first_missing(received_bytes_) / transform_.sample_bytes();
}

void Stream::shed(TimePoint now) {
  if (settings_.deadline) framer_.shed_older_than(now - *settings_.deadline, now);
  const std::uint64_t allowance = services_.max_block_bytes;
  if (received_bytes_ - needed_byte() <= transform_.frame_bytes() + allowance) return;
  // Down to half, so that the runs between gaps are long enough to be of use.
  const std::uint64_t keep_from = received_bytes_ - transform_.frame_bytes() - allowance / 2;
  framer_.shed_before(std::min(keep_from, newest_block_position_) / transform_.sample_bytes(), now);
}

bool Stream::feed(TimePoint now, WorkerPool* copiers, bool engine_idle) {
  if (settings_.overflow == Overflow::drop) shed(now);
  if (row_ring_) row_ring_->lending();
  if (intake_.waiting_bytes() > 0) {
    intake_.discard_before(needed_byte());
    const bool lone = engine_idle && intake_.waiting_blocks() == 1 && intake_.waiting_bytes() <= kMiB;
    if (resources_) intake_.copy_into(resources_->samples, in_use_from(), lone ? nullptr : copiers);
  }
  return intake_.copying();
}

BinRange Stream::band_at(const Tuning& tuning) const {
  return bins_in_band(settings_, tuning.sample_rate, tuning.center_frequency);
}

std::uint64_t Stream::room_for_rows() const {
  const std::uint64_t row_bytes = transform_.row_bytes(band_at(framer_.next_tuning()).count);
  if (row_bytes == 0) return UINT32_MAX;
  // A third of the ring at most, so that one result is computed while others are read.
  const std::uint64_t result_bytes = std::min(services_.max_block_bytes, resources_->rows.capacity() / 3);
  return std::min(row_ring_->free_bytes(), std::max(result_bytes, row_bytes)) / row_bytes;
}

bool Stream::has_work() const {
  return resources_ && framer_.can_cut(ready_samples(), room_for_rows()) && !listener_->congested();
}

Work& Stream::take_work(std::uint32_t max_frames, TimePoint now) {
  Cut cut = framer_.cut(ready_samples(), max_frames, room_for_rows());
  const std::uint64_t position = cut.position * transform_.sample_bytes();
  const BinRange band = band_at(cut.tuning);
  Job job{.stream = resources_->state.get(),
          .span = cut.span,
          .input = resources_->samples.at(position),
          .input_position = position,
          .output = row_ring_->claim(cut.span.rows * transform_.row_bytes(band.count)),
          .band = band,
          .scale = output_scale(plan(), cut.tuning, settings_.gain_db)};
  return std::get<Work>(outbox_.emplace_back(Work{std::move(job), std::move(cut), now}));
}

bool Stream::try_to_open() {
  if (preparing_.wait_for(std::chrono::seconds(0)) != std::future_status::ready) return false;
  try {
    resources_ = preparing_.get();
    if (!resources_ && failure_) throw Error(*failure_);
  } catch (const std::exception& cause) {
    // Anything but an Error is the system running out of memory or descriptors.
    const auto* error = dynamic_cast<const Error*>(&cause);
    closed_ = true;
    listener_->on_open_failed(error != nullptr ? *error : Error(ErrorCode::overloaded, cause.what()));
    return true;
  }
  row_ring_.emplace(resources_->rows, services_.waker);
  listener_->on_opened(*resources_);
  resources_->sample_file = Descriptor();
  resources_->row_file = Descriptor();
  return true;
}

bool Stream::deliver() {
  if (closed_) return false;
  if (!resources_) return try_to_open();
  bool delivered = queue_gaps();
  for (; !outbox_.empty() && !listener_->congested(); outbox_.pop_front(), delivered = true) {
    if (const Gap* gap = std::get_if<Gap>(&outbox_.front())) {
      samples_dropped_ += gap->samples;
      listener_->on_gap(*gap);
      continue;
    }
    const Work& work = std::get<Work>(outbox_.front());
    if (!work.done) break;
    if (!failure_) results_.write(work, plan(), *row_ring_, *listener_);
  }
  if (listener_->congested()) return delivered;
  delivered |= acknowledge();
  if (!close_reason_ || !outbox_.empty() || !framer_.drained() || unacknowledged_bytes() > 0)
    return delivered;
  closed_ = true;
  if (failure_) listener_->on_failure(*failure_);
  listener_->on_closed({*close_reason_, totals()});
  return true;
}

bool Stream::queue_gaps() {
  // While nobody reads they stay with the framer, which merges and limits them.
  if (listener_->congested()) return false;
  const std::size_t before = outbox_.size();
  while (const std::optional<Gap> gap = framer_.take_gap()) outbox_.emplace_back(*gap);
  return outbox_.size() != before;
}

bool Stream::acknowledge() {
  std::uint64_t consumed = received_bytes_;
  if (in_place_) {
    consumed = in_use_from();
  } else if (settings_.overflow == Overflow::block) {
    consumed = intake_.first_missing(received_bytes_);
    // An ack costs as much as a result, so small blocks share one while the engine is busy anyway.
    const bool small = consumed < acknowledged_bytes_ + window_bytes_ / 16;
    if (small && (!outbox_.empty() || has_work())) return false;
  }
  if (consumed <= acknowledged_bytes_) return false;
  acknowledged_bytes_ = consumed;
  listener_->on_ack(consumed);
  return true;
}

bool Stream::can_be_destroyed() {
  return closed_ && !intake_.copying() && !(row_ring_ && row_ring_->lending());
}

}  // namespace fftd
