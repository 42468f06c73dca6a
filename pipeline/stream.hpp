#pragma once

#include <deque>
#include <future>
#include <memory>
#include <variant>

#include "pipeline/framer.hpp"
#include "pipeline/intake.hpp"
#include "pipeline/planner.hpp"
#include "pipeline/result_writer.hpp"

namespace fftd {

struct StreamOptions {
  Settings settings;
  /// The sender writes the sample ring itself, and reads the row ring.
  bool in_place = false;
  /// The least size of both rings, if `in_place`.
  std::uint64_t ring_bytes = 0;
};

struct Block {
  std::uint64_t bytes = 0;
  /// Null when the bytes are in the ring already. Otherwise `owner` keeps them alive.
  const std::byte* data = nullptr;
  std::shared_ptr<const void> owner;
  Labels labels;
  TimePoint loaded;
};

/// What every stream of an engine shares.
struct StreamServices {
  MemoryBudget& memory;
  Planner& planner;
  Waker& waker;
  std::uint64_t max_block_bytes;
};

/// One sender's run of bytes, on its way to rows. It belongs to the data thread.
class Stream {
 public:
  /// Reserves the window's memory and starts planning. Throws `too_large` or `overloaded`.
  Stream(const StreamOptions& options, Backend& backend, const StreamServices& services);
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  ~Stream();

  void listen(std::unique_ptr<StreamListener> listener) { listener_ = std::move(listener); }

  // For transports. Blocks are welcome from the start, before the stream has opened.

  /// Throws Error if the block is refused, which leaves a gap in its place.
  void push(Block block);
  /// Leaves a gap for a block that the transport refused.
  void refuse(std::uint64_t bytes, TimePoint now);
  /// No more blocks come. Those that have are turned into rows, and then the stream closes.
  void finish(CloseReason reason, TimePoint now);
  /// Closes as soon as the back end lets go, with no further rows.
  void fail(const Error& error, TimePoint now);

  [[nodiscard]] const Settings& settings() const { return settings_; }
  [[nodiscard]] Backend& backend() const { return backend_; }
  [[nodiscard]] std::uint64_t window_bytes() const { return window_bytes_; }
  [[nodiscard]] std::uint64_t max_block_bytes() const { return services_.max_block_bytes; }
  [[nodiscard]] std::uint64_t unacknowledged_bytes() const { return received_bytes_ - acknowledged_bytes_; }
  /// Set once no more blocks may come.
  [[nodiscard]] std::optional<CloseReason> close_reason() const { return close_reason_; }
  [[nodiscard]] Totals totals() const;
  /// Like `totals().samples_in`, but without those that may yet be shed, so it never falls.
  [[nodiscard]] std::uint64_t samples_kept() const;
  /// By the sender's newest stamp.
  [[nodiscard]] std::optional<std::int64_t> time_of(std::uint64_t sample_index) const {
    return framer_.time_of(sample_index);
  }
  /// Empty until the stream has opened.
  [[nodiscard]] std::optional<RowRingView> view_rows() const {
    return row_ring_ ? std::optional(row_ring_->view()) : std::nullopt;
  }

  // For the engine and its scheduler, in the order of a turn.

  /// Moves samples towards the back end. A lone block is copied at once if `engine_idle`, others on
  /// `copiers`. True while copies are under way.
  bool feed(TimePoint now, WorkerPool* copiers, bool engine_idle);
  [[nodiscard]] bool has_work() const;
  [[nodiscard]] Plan& plan() const { return *resources_->plan; }
  /// The work stays in place until it is `done`.
  Work& take_work(std::uint32_t max_frames, TimePoint now);
  /// Tells the listener what is new. False if nothing was.
  bool deliver();

  [[nodiscard]] bool closed() const { return closed_; }
  /// Closed, and no other thread holds any of its memory.
  bool can_be_destroyed();

 private:
  void label(const Block& block);
  void lose(std::uint64_t bytes, GapReason reason, TimePoint now);
  void shed(TimePoint now);
  bool try_to_open();
  bool queue_gaps();
  bool acknowledge();
  [[nodiscard]] std::uint64_t needed_byte() const;
  [[nodiscard]] std::uint64_t in_use_from() const;
  [[nodiscard]] std::uint64_t ready_samples() const;
  [[nodiscard]] BinRange band_at(const Tuning& tuning) const;
  [[nodiscard]] std::uint64_t room_for_rows() const;

  const Settings settings_;
  const Transform& transform_ = settings_.transform;
  const bool in_place_;
  Backend& backend_;
  const StreamServices services_;
  std::uint64_t window_bytes_ = 0;
  MemoryBudget::Share window_memory_;
  std::stop_source abandoning_;
  std::future<std::unique_ptr<StreamResources>> preparing_;
  std::unique_ptr<StreamResources> resources_;
  std::optional<RowRing> row_ring_;

  Framer framer_;
  Intake intake_;
  ResultWriter results_;
  /// Output in the order it must leave, whatever order the back end finishes it in.
  std::deque<std::variant<Work, Gap>> outbox_;

  std::uint64_t received_bytes_ = 0;
  std::uint64_t newest_block_position_ = 0;
  std::uint64_t acknowledged_bytes_ = 0;
  std::uint64_t samples_dropped_ = 0;
  std::optional<CloseReason> close_reason_;
  std::optional<Error> failure_;
  bool closed_ = false;
  /// Last, since it may hold loans from `row_ring_`.
  std::unique_ptr<StreamListener> listener_;
};

}  // namespace fftd
