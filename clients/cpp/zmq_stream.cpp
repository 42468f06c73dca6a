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

void add(Totals& sum, const Totals& part) {
  sum.samples_in += part.samples_in;
  sum.samples_unused += part.samples_unused;
  sum.samples_dropped += part.samples_dropped;
  sum.rows_out += part.rows_out;
  sum.samples_clipped += part.samples_clipped;
  sum.trailing_bytes = part.trailing_bytes;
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
  journal_->append(samples, owner, labels);
  send_what_fits();
  link_.serve_until([&] { return state_ == State::closed || journal_->next_to_send() == nullptr; });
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
  for (const Journal::Block* block = nullptr; (block = journal_->next_to_send()) != nullptr;
       journal_->mark_sent()) {
    const std::uint64_t end = block->position + block->bytes.size();
    // A new connection may start inside a block, and its daemon may take smaller ones.
    while (stay_.sent < end || (block->bytes.empty() && stay_.sent == end)) {
      const std::uint64_t offset = stay_.sent - block->position;
      const auto piece = block->bytes.subspan(offset, std::min(end - stay_.sent, info().max_block_bytes));
      if (stay_.sent + piece.size() - stay_.acknowledged > info().window_bytes) return;
      link_.send(
          {.op = wire::Op::data, .stream = request_.stream, .labels = offset == 0 ? block->labels : Labels{}},
          lend(piece, block->owner));
      stay_.sent += piece.size();
      if (piece.empty()) break;
    }
  }
  if (closing_ && !std::exchange(stay_.close_sent, true))
    link_.send({.op = wire::Op::close, .stream = request_.stream});
}

void ZmqStream::handle(wire::Reply& reply, std::span<const std::byte> rows) {
  if (auto* opened = std::get_if<wire::Opened>(&reply.body)) on_opened(std::move(*opened));
  if (const auto* refusal = std::get_if<wire::Refusal>(&reply.body)) on_refusal(*refusal);
  // Before `opened`, these belong to an abandoned stream of the same name.
  if (state_ != State::open) return;

  if (auto* result = std::get_if<ResultInfo>(&reply.body)) {
    result->seq = results_++;
    stay_.seen.rows_out += result->rows;
    stay_.seen.samples_clipped += result->clipped;
    journal_->answered_by(*result);
    hand_over(handlers(), *result, rows);
  } else if (const auto* events = std::get_if<Events>(&reply.body)) {
    hand_over(handlers(), *events);
  } else if (const auto* ack = std::get_if<wire::Ack>(&reply.body)) {
    stay_.acknowledged = stay_.start + ack->bytes;
    if (!settings_.reply) stay_.seen.rows_out += journal_->answered_before(stay_.acknowledged, false);
    send_what_fits();
  } else if (const auto* gap = std::get_if<Gap>(&reply.body)) {
    stay_.seen.samples_dropped += gap->samples;
    if (gap->reason != GapReason::source) stay_.samples_lost += gap->samples;
    journal_->answered_by(*gap);
    hand_over(handlers(), *gap);
  } else if (const auto* closed = std::get_if<Closed>(&reply.body)) {
    on_closed(*closed);
  }
}

void ZmqStream::on_opened(wire::Opened opened) {
  const Settings settings = known_settings(opened.settings);
  if (journal_ && settings.transform != settings_.transform) {
    link_.send({.op = wire::Op::close, .stream = request_.stream});
    end(CloseReason::failed, stay_.seen);
    throw Error(ErrorCode::bad_settings,
                "the stream reconnected to a daemon whose pipeline has other settings");
  }
  set_info(std::move(opened));
  state_ = State::open;
  if (journal_) {
    resume();
  } else {
    settings_ = settings;
    journal_.emplace(settings_, link_.options().resend_bytes);
  }
}

void ZmqStream::resume() {
  stay_.seen.samples_in =
      journal_->answered_samples() - stay_.start / settings_.transform.sample_bytes() - stay_.samples_lost;
  const Journal::Restart restart = journal_->rewind();
  stay_.seen.samples_dropped += restart.lost.samples;
  add(account_.totals, stay_.seen);
  stay_ = {restart.position, restart.position, restart.position};
  if (restart.position > 0) {
    link_.send({.op = wire::Op::data, .stream = request_.stream, .labels = restart.labels}, zmq::message_t());
  }
  send_what_fits();
  if (restart.lost.samples > 0) hand_over(handlers(), restart.lost);
}

void ZmqStream::on_closed(const Closed& closed) {
  const bool all_taken = closing_ && stay_.acknowledged >= journal_->end();
  if (closed.reason != CloseReason::shutdown || all_taken || link_.options().resend_bytes == 0) {
    end(closed.reason, closed.totals);
    return;
  }
  if (!settings_.reply) journal_->answered_before(stay_.acknowledged, true);
  // The samples that were short of a frame there are sent again, so they are not unused.
  const std::uint64_t taken = stay_.acknowledged / settings_.transform.sample_bytes();
  const std::uint64_t resent = taken - std::min(taken, journal_->answered_samples());
  stay_.seen.samples_unused = closed.totals.samples_unused - std::min(closed.totals.samples_unused, resent);
  stay_.seen.rows_out = closed.totals.rows_out;
  state_ = State::evicted;
}

void ZmqStream::on_refusal(const wire::Refusal& refusal) {
  const ErrorCode code = refusal.error.code();
  if (refusal.op == "open") {
    if (code == ErrorCode::shutting_down && link_.options().resend_bytes > 0) {
      state_ = State::evicted;
      return;
    }
    end(CloseReason::failed, stay_.seen);
    throw Error(refusal.error);
  }
  // A draining daemon's refusals are followed by `closed`, which says how far it got.
  if (state_ != State::open || code == ErrorCode::shutting_down) return;
  if (code != ErrorCode::unknown_stream) throw Error(refusal.error);
  link_.mark_lost();
}

void ZmqStream::end(CloseReason reason, const Totals& last_stay) {
  account_.reason = reason;
  add(account_.totals, last_stay);
  state_ = State::closed;
  link_.forget(request_.stream);
}

}  // namespace fftd::client
