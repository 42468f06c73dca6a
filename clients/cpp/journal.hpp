#pragma once

#include <deque>
#include <memory>
#include <span>

#include "config/settings.hpp"

namespace fftd::client {

/// The blocks of a stream that no result has answered yet, kept so that another connection can take them up.
/// Positions count the bytes that were written; a sample's number counts whole samples likewise.
class Journal {
 public:
  struct Block {
    std::uint64_t position = 0;
    std::span<const std::byte> bytes;
    std::shared_ptr<const void> owner;
    Labels labels;
  };

  /// Where a new connection starts.
  struct Restart {
    std::uint64_t position = 0;
    Labels labels;
    /// Unanswered samples that were no longer kept. Empty if its `samples` is 0.
    Gap lost;
  };

  Journal(const Settings& settings, std::uint64_t most_kept_bytes);

  void append(std::span<const std::byte> bytes, std::shared_ptr<const void> owner, const Labels& labels);

  /// Null if all have been sent.
  [[nodiscard]] const Block* next_to_send() const;
  void mark_sent();

  void answered_by(const ResultInfo& result);
  void answered_by(const Gap& gap);
  /// For a stream whose results go elsewhere: answers the rows that lie before `position`, and counts them.
  /// `flushed` says that the unfinished average has left too.
  std::uint64_t answered_before(std::uint64_t position, bool flushed);

  /// Makes the unanswered blocks unsent again.
  Restart rewind();

  [[nodiscard]] std::uint64_t end() const { return end_; }
  [[nodiscard]] std::uint64_t answered_samples() const { return answered_; }

 private:
  /// What the labels so far say of the samples from `first_sample` on.
  struct Context {
    std::uint64_t first_sample = 0;
    std::uint64_t first_index = 0;
    Labels labels;
    /// It differs from the one before in more than its time stamp.
    bool is_break = false;

    [[nodiscard]] std::uint64_t index_of(std::uint64_t sample) const {
      return first_index + sample - first_sample;
    }
    [[nodiscard]] Labels labels_at(std::uint64_t sample) const;
  };

  void add_context(const Labels& labels);
  /// Answers `samples` from `index` on, which lie in the first run that still holds `needed` of them there.
  void answer(std::uint64_t index, std::uint64_t needed, std::uint64_t samples);
  void forget();

  const Transform transform_;
  const std::uint64_t most_kept_bytes_;
  std::deque<Block> blocks_;
  std::size_t sent_blocks_ = 0;
  /// The first covers the first unanswered sample.
  std::deque<Context> contexts_;
  std::uint64_t end_ = 0;
  std::uint64_t answered_ = 0;
};

}  // namespace fftd::client
