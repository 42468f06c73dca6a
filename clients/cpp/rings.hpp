#pragma once

#include "clients/cpp/card_rings.hpp"
#include "clients/cpp/copying.hpp"
#include "clients/cpp/loans.hpp"
#include "clients/cpp/message.hpp"
#include "common/clock.hpp"
#include "protocol/shm_layout.hpp"

namespace fftd::client {

/// How long a wait for rings stays awake: longer than a lone block takes, on the CPU too. Waking would take
/// as long as the card does.
constexpr auto kSpin = std::chrono::microseconds(500);

/// The client's side of `protocol/shm_layout.hpp`, for one stream. It turns what the daemon writes there into
/// the messages that would have come over ZeroMQ. Its memory stays mapped after the daemon has gone.
class Rings : public std::enable_shared_from_this<Rings> {
 public:
  /// Asks for the stream. With a ticket in `welcome`, it does so only once the daemon has countersigned that.
  Rings(Descriptor socket, wire::Request request, const wire::Pong& welcome = {});

  /// Never waits. The first message is `opened` or a refusal.
  std::optional<Message> receive();
  /// Whether the daemon has hung up, and all that it had said has been received.
  [[nodiscard]] bool is_cut() const { return !socket_ && !has_news(); }

  // From `opened` on.

  [[nodiscard]] bool has_room(std::size_t bytes) const;
  /// Where the next block goes. It may be filled once there is room for it.
  [[nodiscard]] std::span<std::byte> next_block(std::size_t bytes) const {
    return {memory_->samples.at(written_bytes_), bytes};
  }
  [[nodiscard]] Reader reader() const { return reader_; }

  [[nodiscard]] bool can_send(std::span<const std::byte> block) const {
    return has_room(reads_in_place(block) ? 0 : block.size());
  }
  /// Copies the block, unless it lies where the daemon reads it.
  void send(std::span<const std::byte> block, const Labels& labels);
  /// It needs room for a block of no bytes.
  void send_close() { command({.flags = shm::Command::close}); }
  /// Has the daemon drop the stream, waits up to `patience` for that, and hangs up.
  void abandon(Clock::duration patience) noexcept;
  void hang_up() { socket_.reset(); }

  // Buffers, for a stream that has nothing under way.

  void offer(std::span<const std::byte> bytes) {
    if (socket_) loans_.offer(bytes, socket_);
  }
  [[nodiscard]] bool awaits_loan() const { return socket_ && loans_.awaits_answer(); }
  /// Lets the next block start a run that is read from `samples` and written to `rows`, each if it is lent.
  void aim(std::span<const std::byte> samples, std::span<const std::byte> rows);
  [[nodiscard]] bool reads_in_place(std::span<const std::byte> block) const {
    return aim_.input != 0 && block.data() == aim_.samples.data() && block.size() == aim_.samples.size();
  }

  /// Whether the next result is left to a resident on the card. Yielding the core would only delay it.
  [[nodiscard]] bool awaits_card() const { return reader_ == Reader::card && has_forecast(); }

  // Sleeping. The daemon answers a ping by making the socket readable.

  /// Returns the descriptor to sleep on. The caller looks at `has_news` once more before it does.
  int prepare_to_sleep();
  [[nodiscard]] bool has_news() const;
  /// The end of the client's own kernels wakes nobody, so a sleep is short while rows wait for that.
  [[nodiscard]] std::chrono::nanoseconds longest_sleep() const;
  void wake_up(bool socket_readable);
  void ping() const;

 private:
  struct Memory {
    /// `files` are the control block, the sample ring and each product's row ring.
    Memory(std::span<const Descriptor> files, const wire::CardTerms& terms);

    Mapping control_mapping;
    shm::Control& control;
    MirroredRing samples;
    /// One of these two has the row rings.
    std::vector<MirroredRing> rows;
    std::optional<CardRings> card_rows;
  };
  struct Aim {
    std::span<const std::byte> samples;
    std::uint64_t input = 0;
    std::uint64_t output = 0;
  };

  struct Release;

  void send_open();
  std::optional<Message> read_answer();
  std::optional<Message> read_notice();
  [[nodiscard]] bool has_forecast() const;
  std::optional<Message> read_forecast();
  Message result_of(const shm::PackedResult& packed);
  Message with_rows(wire::Reply reply, std::size_t product, std::uint64_t position);
  void give_back(std::size_t product, std::uint64_t end);
  [[nodiscard]] std::uint64_t progress() const;
  [[nodiscard]] wire::Ack ack() const;
  void command(const shm::Command& command);
  void wake_daemon();

  /// Null once either side has hung up.
  std::shared_ptr<Descriptor> socket_;
  const wire::OpenMessage open_;
  const bool resumable_;
  /// Empty unless it is awaited.
  std::string countersign_;
  /// Null until `opened`.
  std::unique_ptr<Memory> memory_;
  /// In order of name, as the row rings are.
  std::vector<std::string> products_;
  Reader reader_ = Reader::worker;
  std::uint64_t credit_bytes_ = 0;
  bool has_resident_ = false;
  /// Whether the next result's notice repeats what its forecast has brought.
  bool has_taken_forecast_ = false;

  std::uint64_t written_bytes_ = 0;
  std::uint64_t commands_written_ = 0;
  std::uint64_t notices_read_ = 0;
  /// The `progress` at the last `ack`.
  std::uint64_t acknowledged_progress_ = 0;
  std::string text_;
  /// The message `closed`, until it is received.
  std::optional<Message> closed_;

  Loans loans_;
  Aim aim_;
  /// The buffer that rows were last aimed at.
  std::span<const std::byte> output_;
};

}  // namespace fftd::client
