#pragma once

#include <deque>
#include <memory>
#include <span>

#include "clients/cpp/ledger.hpp"

namespace fftd::client {

/// The blocks of a stream that are unsent, or that another connection may have to send again.
/// Positions count the bytes that were written.
class Journal {
 public:
  struct Block {
    std::uint64_t position = 0;
    std::span<const std::byte> bytes;
    std::shared_ptr<const void> owner;
    Labels labels;
    Ledger::Context context;

    [[nodiscard]] std::uint64_t end() const { return position + bytes.size(); }
  };

  void append(Block block) { blocks_.push_back(std::move(block)); }

  /// Null if all have been sent.
  [[nodiscard]] const Block* next_to_send() const {
    return sent_ < blocks_.size() ? &blocks_[sent_] : nullptr;
  }
  void mark_sent() { ++sent_; }

  /// Lets go of the blocks that were sent and end by `position`.
  void forget_before(std::uint64_t position) {
    for (; sent_ > 0 && blocks_.front().end() <= position; --sent_) blocks_.pop_front();
  }

  /// Empty if nothing is kept.
  [[nodiscard]] std::optional<std::uint64_t> kept_from() const {
    return blocks_.empty() ? std::nullopt : std::optional(blocks_.front().position);
  }

  /// Makes all from `position` on unsent again, and forgets the rest. The labels of the blocks that start by
  /// then are gone, so it returns their context, if there were any such blocks.
  std::optional<Ledger::Context> rewind(std::uint64_t position) {
    sent_ = 0;
    std::optional<Block> begun;
    for (; !blocks_.empty() && blocks_.front().position <= position; blocks_.pop_front())
      begun = std::move(blocks_.front());
    if (!begun) return std::nullopt;
    if (begun->end() > position)
      blocks_.push_front(
          {position, begun->bytes.subspan(position - begun->position), begun->owner, {}, begun->context});
    return begun->context;
  }

 private:
  std::deque<Block> blocks_;
  std::size_t sent_ = 0;
};

}  // namespace fftd::client
