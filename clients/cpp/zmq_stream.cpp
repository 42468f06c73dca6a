#include "clients/cpp/zmq_stream.hpp"

namespace fftd::client {
namespace {

/// Skips the settings of a later daemon that this client does not know.
Settings known_settings(SettingValues values) {
  std::erase_if(values, [](const auto& entry) {
    return std::ranges::find(setting_definitions(), entry.first, &SettingDefinition::name) ==
           setting_definitions().end();
  });
  return resolve_settings(values);
}

zmq::message_t lend(std::span<const std::byte> bytes, const std::shared_ptr<const void>& owner) {
  if (bytes.empty()) return {};
  const auto release = [](void*, void* held) { delete static_cast<std::shared_ptr<const void>*>(held); };
  return {const_cast<std::byte*>(bytes.data()), bytes.size(), release,
          new std::shared_ptr<const void>(owner)};
}

}  // namespace

ZmqStream::~ZmqStream() {
  if (state_ == State::closed) return;
  link_.forget(request_.stream);
  if (state_ == State::open) link_.await_closing(request_.stream);
  if (!stay_.close_sent) link_.send({.op = wire::Op::close, .stream = request_.stream});
}

void ZmqStream::open() {
  state_ = State::opening;
  link_.send(request_);
}

std::span<std::byte> ZmqStream::reserve(std::size_t bytes) {
  reserved_.reset(new std::byte[bytes]);
  return {reserved_.get(), bytes};
}

void ZmqStream::commit(std::size_t bytes, const Labels& labels) {
  const auto block = std::move(reserved_);
  send_shared({block.get(), bytes}, block, labels);
}

void ZmqStream::send_shared(std::span<const std::byte> samples, const std::shared_ptr<const void>& owner,
                            const Labels& labels) {
  if (closing_ || state_ == State::closed) throw_closed(account_.reason);
  const std::uint64_t position = ledger_->written_bytes();
  ledger_->record(samples.size(), labels);
  journal_.append({position, samples, owner, labels, ledger_->context()});
  send_what_fits();
  link_.poll_if_neglected();
  link_.serve_until([&] { return state_ == State::closed || journal_.next_to_send() == nullptr; });
  if (state_ == State::closed) throw_closed(account_.reason);
}

Closed ZmqStream::close() {
  closing_ = true;
  send_what_fits();
  link_.serve_until([&] { return state_ == State::closed; });
  return account_;
}

void ZmqStream::send_what_fits() {
  if (state_ != State::open) return;
  if (must_resume_) return resume();
  for (const Journal::Block* block = nullptr; (block = journal_.next_to_send()) != nullptr;
       journal_.mark_sent()) {
    // This daemon may take smaller blocks than the last did.
    do {
      const std::uint64_t offset = stay_.sent - block->position;
      const auto piece =
          block->bytes.subspan(offset, std::min(block->end() - stay_.sent, info().max_block_bytes));
      if (stay_.sent + piece.size() - stay_.acknowledged > info().window_bytes) return;
      link_.send(
          {.op = wire::Op::data, .stream = request_.stream, .labels = offset == 0 ? block->labels : Labels{}},
          lend(piece, block->owner));
      stay_.sent += piece.size();
    } while (stay_.sent < block->end());
  }
  forget_needless_blocks();
  if (closing_ && !std::exchange(stay_.close_sent, true))
    link_.send({.op = wire::Op::close, .stream = request_.stream});
}

void ZmqStream::forget_needless_blocks() {
  const std::uint64_t written = ledger_->written_bytes();
  journal_.forget_before(std::max(ledger_->answered() * ledger_->sample_bytes(),
                                  written - std::min(written, link_.options().resend_bytes)));
}

void ZmqStream::handle(wire::Reply& reply, std::span<const std::byte> rows) {
  if (auto* opened = std::get_if<wire::Opened>(&reply.body)) on_opened(std::move(*opened));
  if (const auto* refusal = std::get_if<wire::Refusal>(&reply.body)) on_refusal(*refusal);
  // Before `opened`, these belong to an abandoned stream of the same name.
  if (state_ != State::open) return;

  if (auto* result = std::get_if<ResultInfo>(&reply.body)) {
    result->seq = results_++;
    stay_.rows += result->rows;
    stay_.clipped += result->clipped;
    ledger_->answer(*result);
    forget_needless_blocks();
    hand_over(handlers(), *result, rows);
  } else if (const auto* events = std::get_if<Events>(&reply.body)) {
    hand_over(handlers(), *events);
  } else if (const auto* ack = std::get_if<wire::Ack>(&reply.body)) {
    stay_.acknowledged = stay_.start + ack->bytes;
    answer_acknowledged(false);
    send_what_fits();
  } else if (const auto* gap = std::get_if<Gap>(&reply.body)) {
    ledger_->answer(*gap);
    report(*gap);
  } else if (const auto* closed = std::get_if<Closed>(&reply.body)) {
    on_closed(*closed);
  }
}

void ZmqStream::report(const Gap& gap) {
  samples_dropped_ += gap.samples;
  if (gap.reason != GapReason::source) samples_lost_ += gap.samples;
  hand_over(handlers(), gap);
}

void ZmqStream::answer_acknowledged(bool flushed) {
  if (!ledger_->settings().reply)
    stay_.rows += ledger_->answer_until(stay_.acknowledged / ledger_->sample_bytes(), flushed);
}

void ZmqStream::on_opened(wire::Opened opened) {
  const Settings settings = known_settings(opened.settings);
  if (ledger_ && settings.transform != ledger_->settings().transform) {
    link_.send({.op = wire::Op::close, .stream = request_.stream});
    fail({ErrorCode::bad_settings, "the stream reconnected to a daemon whose pipeline has other settings"});
  }
  set_info(std::move(opened));
  state_ = State::open;
  if (!ledger_) {
    ledger_.emplace(settings);
    return;
  }
  earlier_rows_ += stay_.rows;
  earlier_clipped_ += stay_.clipped;
  stay_ = {};
  has_moved_ = must_resume_ = true;
  resume();
}

/// Goes on from the first unanswered sample that was kept. After a long hop it waits until that one is
/// written, since a break may yet come before it.
void ZmqStream::resume() {
  const std::uint64_t sample_bytes = ledger_->sample_bytes();
  const std::uint64_t kept_from = journal_.kept_from().value_or(ledger_->written_bytes());
  const std::uint64_t first = std::max(ledger_->answered(), (kept_from + sample_bytes - 1) / sample_bytes);
  const std::uint64_t position = first * sample_bytes;
  const std::vector<Gap> gaps = ledger_->give_up_before(first);
  Labels labels = journal_.rewind(position).value_or(ledger_->context()).labels_at(first);
  stay_.start = stay_.sent = stay_.acknowledged = position;
  if (position <= ledger_->written_bytes() || closing_) {
    must_resume_ = false;
    // The first block may yet say where the indices start.
    if (ledger_->written_bytes() == 0 && labels.sample_index == 0) labels.sample_index.reset();
    link_.send({.op = wire::Op::data, .stream = request_.stream, .labels = labels}, zmq::message_t());
    send_what_fits();
  }
  for (const Gap& gap : gaps) report(gap);
}

void ZmqStream::on_closed(const Closed& closed) {
  answer_acknowledged(true);
  stay_.rows = closed.totals.rows_out;
  stay_.clipped = closed.totals.samples_clipped;
  const bool all_taken = closing_ && stay_.acknowledged >= ledger_->written_bytes();
  if (closed.reason == CloseReason::shutdown && !all_taken && link_.options().resend_bytes > 0) {
    state_ = State::evicted;
  } else if (has_moved_) {
    end({closed.reason,
         totals_of_all_stays(closed.reason == CloseReason::client ? UINT64_MAX : stay_.acknowledged)});
  } else {
    end(closed);
  }
}

/// Each daemon knows its own part alone, and the parts overlap.
Totals ZmqStream::totals_of_all_stays(std::uint64_t taken_bytes) const {
  if (!ledger_) return {};
  taken_bytes = std::min(taken_bytes, ledger_->written_bytes());
  const std::uint64_t samples_in =
      std::max(taken_bytes / ledger_->sample_bytes(), samples_lost_ + ledger_->samples_used()) -
      samples_lost_;
  return {.samples_in = samples_in,
          .samples_unused = samples_in - ledger_->samples_used(),
          .samples_dropped = samples_dropped_,
          .rows_out = earlier_rows_ + stay_.rows,
          .trailing_bytes = taken_bytes % ledger_->sample_bytes(),
          .samples_clipped = earlier_clipped_ + stay_.clipped};
}

void ZmqStream::on_refusal(const wire::Refusal& refusal) {
  const ErrorCode code = refusal.error.code();
  if (refusal.op == "open") {
    if (code == ErrorCode::shutting_down && link_.options().resend_bytes > 0) {
      state_ = State::evicted;
    } else if (ledger_ && (code == ErrorCode::stream_exists || code == ErrorCode::overloaded)) {
      state_ = State::deferred;
      obstacle_ = refusal.error;
    } else {
      fail(refusal.error);
    }
    return;
  }
  // A draining daemon's refusals are followed by `closed`, which says how far it got.
  if (state_ != State::open || code == ErrorCode::shutting_down) return;
  if (code != ErrorCode::unknown_stream) throw Error(refusal.error);
  link_.mark_lost();
}

void ZmqStream::end(const Closed& account) {
  account_ = account;
  state_ = State::closed;
  link_.forget(request_.stream);
}

void ZmqStream::fail(const Error& cause) {
  end({CloseReason::failed, totals_of_all_stays(stay_.acknowledged)});
  throw Error(cause);
}

}  // namespace fftd::client
