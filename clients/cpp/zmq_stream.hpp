#pragma once

#include "clients/cpp/journal.hpp"
#include "clients/cpp/spare_blocks.hpp"
#include "clients/cpp/zmq_link.hpp"

namespace fftd::client {

/// A stream of a ZeroMQ endpoint. It may stay with several daemons in turn, each time on the connection or
/// on rings; its user sees one stream.
class ZmqStream final : public LinkedStream {
 public:
  ZmqStream(ZmqLink& link, wire::Request request, Handlers handlers)
      : LinkedStream(std::move(handlers)), link_(link), request_(std::move(request)) {
    request_.resumable = true;
    request_.bulk = link.connection().may_widen();
    request_.keep_bytes = link.options().resend_bytes;
  }
  ~ZmqStream() override;

  std::span<std::byte> reserve(std::size_t bytes) override;
  void commit(std::size_t bytes, const Labels& labels) override;
  void send_shared(std::span<const std::byte> samples, const std::shared_ptr<const void>& owner,
                   const Labels& labels) override;
  Closed close() override;
  void settle() override;
  void serve_until(const std::function<bool()>& done) override { link_.serve_until(done); }
  [[nodiscard]] std::shared_ptr<Rings> rings() const override { return is_open() ? rings_ : nullptr; }

  // For the link.

  /// Opens the stream on the link's present connection, from its first unanswered sample.
  void open();
  void on_welcome();
  void handle(Message message);
  /// Handles one message from its rings. False if there was none.
  bool receive_from_rings();
  /// Null unless it has rings, or has asked for some.
  [[nodiscard]] Rings* carrying_rings() const { return rings_.get(); }
  [[nodiscard]] bool is_open() const { return state_ == State::open; }
  [[nodiscard]] bool is_on_rings() const { return is_open() && rings_; }
  [[nodiscard]] bool awaits_card() const { return rings_ && rings_->awaits_card(); }
  /// The daemon is draining, and has nothing more to say to this stream.
  [[nodiscard]] bool is_evicted() const { return state_ == State::evicted; }
  /// The daemon cannot take it back yet, as when its earlier connection still holds the topic.
  [[nodiscard]] bool is_deferred() const { return state_ == State::deferred; }
  /// Throws `too_large` if connections keep ending at its first `open`, and that has a long array.
  void check_arrays_get_through() const;
  /// Ends a deferred stream, and throws the daemon's reason.
  [[noreturn]] void give_up() { fail(obstacle_); }

 private:
  enum class State : std::uint8_t { awaiting_welcome, opening, open, evicted, deferred, closed };

  /// The stream's life with one daemon. Positions are the journal's.
  struct Stay {
    std::uint64_t start = 0;
    std::uint64_t sent = 0;
    std::uint64_t acknowledged = 0;
    std::uint64_t blocks_sent = 0;
    std::uint64_t blocks_settled = 0;
    /// The labels in force at `start`, which a daemon after the first is told before any sample.
    Labels first_labels;
    /// Where each block ends that costs more credit than its samples, until it is acknowledged.
    std::deque<std::uint64_t> charged_ends;
    bool close_sent = false;
  };

  struct Rows {
    ResultInfo info;
    std::span<const std::byte> values;
    std::shared_ptr<const void> owner;
    bool on_card = false;
  };

  /// A result whose events have not all come. If the connection ends first, the next daemon repeats it.
  struct Unfinished {
    Rows rows;
    ResumePoints resume;
    std::vector<Events> events;
  };

  void ask_for_rings();
  void ask_on_connection();
  void leave_rings();
  void look_for_another_daemon();
  void abandon();
  void on_opened(wire::Opened opened);
  void on_message(Message message);
  void on_events(Events events);
  void on_closed(const Closed& closed);
  void on_refusal(const wire::Refusal& refusal);
  void accept(Unfinished result);
  void call_handlers();
  void prepare_to_resume();
  [[nodiscard]] std::span<const std::byte> first_piece(std::span<const std::byte> bytes) const;
  [[nodiscard]] bool has_credit(std::span<const std::byte> piece, const Labels& labels) const;
  void send_data(std::span<const std::byte> bytes, const std::shared_ptr<const void>& owner,
                 const Labels& labels);
  void send_what_fits();
  void forget_needless_blocks();
  void end(const Closed& account);
  [[noreturn]] void fail(const Error& cause);

  ZmqLink& link_;
  wire::Request request_;
  /// From the first `opened` on.
  std::optional<Ledger> ledger_;
  Journal journal_;
  /// The journal's blocks may lie in these, or in those of an earlier daemon.
  std::shared_ptr<Rings> rings_;
  const std::shared_ptr<SpareBlocks> spares_ = std::make_shared<SpareBlocks>();
  std::shared_ptr<std::byte> reserved_;
  State state_ = State::awaiting_welcome;
  Error obstacle_{ErrorCode::overloaded, ""};
  /// How often in a row `open` has been sent without an answer, and the bytes of its longest frame.
  int unanswered_opens_ = 0;
  std::size_t longest_frame_ = 0;
  bool closing_ = false;
  bool has_moved_ = false;
  Stay stay_;
  /// By product.
  std::map<std::string, Unfinished> unfinished_;
  /// What the ledger has counted and the handlers have yet to get. It stays here if one of them throws.
  std::deque<std::variant<Rows, Events, Gap>> due_;
  Closed account_;
};

}  // namespace fftd::client
