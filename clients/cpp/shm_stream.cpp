#include "clients/cpp/shm_stream.hpp"

namespace fftd::client {

ShmStream::~ShmStream() {
  link_.forget(this);
  rings_->hang_up();
}

[[gnu::hot]] void ShmStream::wait_for_room(std::size_t bytes) {
  if (!rings_->has_room(bytes)) link_.serve_until([&] { return closed_ || rings_->has_room(bytes); });
}

[[gnu::hot]] void ShmStream::require_open() const {
  if (closed_ || close_sent_) throw_closed(closed_.value_or(Closed{}).reason);
}

[[gnu::hot]] std::span<std::byte> ShmStream::reserve(std::size_t bytes) {
  wait_for_room(bytes);
  require_open();
  return rings_->next_block(bytes);
}

[[gnu::hot]] void ShmStream::commit(std::size_t bytes, const Labels& labels) {
  send_shared(rings_->next_block(bytes), nullptr, labels);
}

[[gnu::hot]] void ShmStream::send_shared(std::span<const std::byte> samples,
                                         const std::shared_ptr<const void>&, const Labels& labels) {
  reserve(rings_->reads_in_place(samples) ? 0 : samples.size());
  rings_->send(samples, labels);
  ++blocks_sent_;
}

void ShmStream::settle() {
  link_.serve_until([&] { return closed_ || blocks_settled_ == blocks_sent_; });
  require_open();
}

Closed ShmStream::close() {
  wait_for_room(0);
  if (!closed_ && !std::exchange(close_sent_, true)) rings_->send_close();
  link_.serve_until([&] { return closed_.has_value(); });
  return closed_.value_or(Closed{});
}

[[gnu::hot]] bool ShmStream::serve() {
  bool served = false;
  // An ack comes after all that was waiting, so a busy daemon cannot keep the caller here.
  for (bool is_last = false; !closed_ && !is_last; served = true) {
    std::optional<Message> message = rings_->receive();
    if (!message) break;
    is_last = std::holds_alternative<wire::Ack>(message->reply.body);
    handle(std::move(*message));
  }
  if (!closed_ && rings_->is_cut())
    throw Error(ErrorCode::timeout, "the daemon has gone; samples that were not answered are lost");
  return served;
}

[[gnu::hot]] void ShmStream::handle(Message message) {
  auto& body = message.reply.body;
  if (const auto* result = std::get_if<ResultInfo>(&body))
    hand_over(handlers(), *result, message.rows, message.on_card);
  if (const auto* ack = std::get_if<wire::Ack>(&body)) blocks_settled_ = ack->settled.value_or(0);
  if (const auto* gap = std::get_if<Gap>(&body)) hand_over(handlers(), *gap);
  if (const auto* events = std::get_if<Events>(&body)) hand_over(handlers(), *events);
  if (const auto* closed = std::get_if<Closed>(&body)) closed_ = *closed;
  if (const auto* refusal = std::get_if<wire::Refusal>(&body)) {
    if (!refusal->is_warning() || !handlers().on_warning) throw Error(refusal->error);
    handlers().on_warning(refusal->error);
  }
  if (auto* opened = std::get_if<wire::Opened>(&body)) {
    set_info(info_of(std::move(*opened)));
    is_open_ = true;
  }
}

}  // namespace fftd::client
