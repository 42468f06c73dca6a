#pragma once

#include "clients/cpp/journal.hpp"
#include "clients/cpp/zmq_link.hpp"

namespace fftd::client {

/// A stream over ZeroMQ. It may live on several connections in turn; its user sees one stream.
class ZmqStream final : public LinkedStream {
 public:
  ZmqStream(ZmqLink& link, wire::Request request, Handlers handlers)
      : LinkedStream(std::move(handlers)), link_(link), request_(std::move(request)) {}
  ~ZmqStream() override;

  std::span<std::byte> reserve(std::size_t bytes) override;
  void commit(std::size_t bytes, const Labels& labels) override;
  void send_shared(std::span<const std::byte> samples, const std::shared_ptr<const void>& owner,
                   const Labels& labels) override;
  Closed close() override;

  // For the link.

  /// Opens the stream on the link's present connection, from its first unanswered sample.
  void open();
  void handle(wire::Reply& reply, std::span<const std::byte> rows);
  [[nodiscard]] bool is_open() const { return state_ == State::open; }
  /// The daemon is draining, and has nothing more to say to this stream.
  [[nodiscard]] bool is_evicted() const { return state_ == State::evicted; }

 private:
  enum class State : std::uint8_t { opening, open, evicted, closed };

  /// The stream's life on one connection. Positions are the journal's.
  struct Stay {
    std::uint64_t start = 0;
    std::uint64_t sent = 0;
    std::uint64_t acknowledged = 0;
    bool close_sent = false;
    /// What its results and gaps add up to.
    Totals seen;
    std::uint64_t samples_lost = 0;
  };

  void on_opened(wire::Opened opened);
  void on_closed(const Closed& closed);
  void on_refusal(const wire::Refusal& refusal);
  void resume();
  void send_what_fits();
  void end(CloseReason reason, const Totals& last_stay);

  ZmqLink& link_;
  const wire::Request request_;
  Settings settings_;
  std::optional<Journal> journal_;
  std::shared_ptr<std::byte[]>
      reserved_;  // NOLINT(modernize-avoid-c-arrays): the one way to leave it uninitialised
  State state_ = State::opening;
  bool closing_ = false;
  Stay stay_;
  /// The account of earlier stays, and at the end of all.
  Closed account_;
  std::uint64_t results_ = 0;
};

}  // namespace fftd::client
