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
  /// The daemon cannot take it back yet, as when its earlier connection still holds the topic.
  [[nodiscard]] bool is_deferred() const { return state_ == State::deferred; }
  /// Ends a deferred stream, and throws the daemon's reason.
  [[noreturn]] void give_up() { fail(obstacle_); }

 private:
  enum class State : std::uint8_t { opening, open, evicted, deferred, closed };

  /// The stream's life on one connection. Positions are the journal's.
  struct Stay {
    std::uint64_t start = 0;
    std::uint64_t sent = 0;
    std::uint64_t acknowledged = 0;
    bool close_sent = false;
    std::uint64_t rows = 0;
    std::uint64_t clipped = 0;
  };

  void on_opened(wire::Opened opened);
  void on_closed(const Closed& closed);
  void on_refusal(const wire::Refusal& refusal);
  void report(const Gap& gap);
  void answer_acknowledged(bool flushed);
  void resume();
  void send_what_fits();
  void forget_needless_blocks();
  [[nodiscard]] Totals totals_of_all_stays(std::uint64_t taken_bytes) const;
  void end(const Closed& account);
  [[noreturn]] void fail(const Error& cause);

  ZmqLink& link_;
  const wire::Request request_;
  /// From the first `opened` on.
  std::optional<Ledger> ledger_;
  Journal journal_;
  // NOLINTNEXTLINE(modernize-avoid-c-arrays): the one way to leave it uninitialised
  std::shared_ptr<std::byte[]> reserved_;
  State state_ = State::opening;
  Error obstacle_{ErrorCode::overloaded, ""};
  bool closing_ = false;
  bool has_moved_ = false;
  /// The present daemon has yet to be told where the stream goes on.
  bool must_resume_ = false;
  Stay stay_;

  std::uint64_t results_ = 0;
  std::uint64_t earlier_rows_ = 0;
  std::uint64_t earlier_clipped_ = 0;
  std::uint64_t samples_dropped_ = 0;
  /// Of those, the ones that were written.
  std::uint64_t samples_lost_ = 0;
  Closed account_;
};

}  // namespace fftd::client
