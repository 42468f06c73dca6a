#pragma once

#include <deque>
#include <future>
#include <memory>

#include "pipeline/branch.hpp"
#include "pipeline/input.hpp"
#include "pipeline/resident_runner.hpp"

namespace fftd {

struct StreamOptions {
  Settings settings;
  /// The sender writes the sample ring itself, and reads the row rings.
  bool in_place = false;
  /// The least size of each ring, if `in_place`.
  std::uint64_t ring_bytes = 0;
  /// How much the sender keeps of what it sent last. If `in_place`, it keeps that in the sample ring.
  std::uint64_t keep_bytes = 0;
  /// A sender that is not `in_place` can make use of more credit than usual, if memory is plentiful.
  bool bulk = false;
  /// A sender that is `in_place` could also have its samples copied, so it gets rings only if memory is
  /// plentiful.
  bool has_other_transport = false;
  /// False for a source, whose products have a reader each. One reader of all products gets each of the
  /// input's gaps after every row before it, and before every row after it.
  bool one_reader = true;
  /// Whether acks tell the count of settled blocks.
  bool tells_settled = false;
  /// Where each product starts, if the stream comes from another daemon.
  ResumePoints resume{};
  /// The `card_name` of each card whose memory the sender can map.
  std::vector<std::string> cards{};
  /// Why `results` is `host`, if the sender asked for `card`. The engine fills it in.
  std::string why_host{};
  /// What the sender rings, if it can. The engine leaves it set just if the stream gets a resident.
  std::shared_ptr<Doorbell> doorbell{};
  /// Why `latency` is `usual`, if the sender asked for `lowest`. The engine fills it in.
  std::string why_usual{};
  /// The pipeline, if the sender is its source. A reload opens a source's next stream beside the last one.
  std::string source{};
};

class Stream;

/// What every stream of an engine shares.
struct StreamServices {
  MemoryBudget& memory;
  Planner& planner;
  Waker& waker;
  std::uint64_t max_block_bytes;
  /// The streams that the engine looks at in each turn. One that was resting adds itself.
  std::vector<Stream*>& stirred;
};

/// One sender's input and the products that are made of it. It belongs to the data thread.
class Stream {
 public:
  /// Reserves the memory for its credit, and starts planning. Throws `too_large` or `overloaded`.
  Stream(StreamOptions options, Backend& backend, const StreamServices& services);
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  ~Stream();

  void listen(std::unique_ptr<StreamListener> listener) { listener_ = std::move(listener); }

  // For transports. Blocks are welcome from the start, before the stream has opened.

  /// Throws Error if the block is refused, which leaves a gap in its place.
  void push(Block block);
  /// Leaves a gap for a block that the transport refused, or had no room for.
  void refuse(std::uint64_t bytes, TimePoint now, GapReason reason = GapReason::refused);
  /// Maps `bytes` of the sender's own memory on another thread, for blocks to name. Throws `bad_settings` if
  /// the stream cannot use any, and the future throws if there is no room for it.
  std::future<std::shared_ptr<const LentBuffer>> borrow(Descriptor file, std::uint64_t bytes);
  /// No more blocks come. Those that have are turned into rows, and then the stream closes.
  void finish(CloseReason reason, TimePoint now);
  /// Closes as soon as the back end lets go, with no further rows.
  void abandon(TimePoint now);
  /// The same, and tells the listener why.
  void fail(const Error& error, TimePoint now);
  /// Abandons it then, unless it has closed.
  void abandon_at(TimePoint time);

  [[nodiscard]] const Settings& settings() const { return options_.settings; }
  [[nodiscard]] const std::string& why_host() const { return options_.why_host; }
  [[nodiscard]] const std::string& why_usual() const { return options_.why_usual; }
  [[nodiscard]] const std::string& source() const { return options_.source; }
  [[nodiscard]] bool has_resident() const { return options_.doorbell != nullptr && !closed_; }
  [[nodiscard]] Backend& backend() const { return backend_; }
  [[nodiscard]] const std::deque<Product>& products() const { return products_; }
  [[nodiscard]] const Timeline& timeline() const { return input_.timeline(); }
  [[nodiscard]] bool is_open() const { return resources_ != nullptr; }
  /// How far the sender may run ahead of the acks. The protocol calls it `window_bytes`.
  [[nodiscard]] std::uint64_t credit_bytes() const { return sizes_.credit_bytes; }
  [[nodiscard]] std::uint64_t max_block_bytes() const { return services_.max_block_bytes; }
  [[nodiscard]] std::uint64_t unacknowledged_bytes() const {
    return input_.received_bytes() - acknowledged_bytes_;
  }
  /// True while so many labels wait that a transport which can keep blocks back should.
  [[nodiscard]] bool is_full_of_labels() const;
  /// Set once no more blocks may come.
  [[nodiscard]] std::optional<CloseReason> close_reason() const { return close_reason_; }
  /// The counts so far.
  [[nodiscard]] Closed account() const;
  /// Like `samples_in`, but without those that may yet be shed, so it never falls.
  [[nodiscard]] std::uint64_t samples_kept() const;
  /// The Unix time of a sample, reckoned from the sender's newest stamp.
  [[nodiscard]] std::optional<std::int64_t> time_of(std::uint64_t sample_index) const {
    return input_.timeline().clock().newest().time_of(sample_index);
  }

  // For the engine and its scheduler, in the order of a turn.

  /// Moves samples towards the back end. A lone block is copied at once if `engine_idle`, others on
  /// `copiers`. True while copies are under way.
  bool feed(TimePoint now, WorkerPool* copiers, bool engine_idle);
  [[nodiscard]] Lane lane() const { return lane_; }
  /// The branch that is furthest behind, of those that have a job and whose plan is `welcome`. Null if none
  /// is.
  Branch* next_branch(const std::function<bool(const Plan&)>& welcome = {});
  [[nodiscard]] bool has_work() { return next_branch() != nullptr; }
  /// The back end must finish the work, or be lost, before the stream can close.
  std::shared_ptr<Work> take_work(Branch& branch, std::uint32_t max_frames, TimePoint now);
  /// Tells the listener what is new, but stops soon after `until`. False if nothing was new.
  bool deliver(TimePoint until);
  /// What has come of its next frame, if it waits for the rest.
  [[nodiscard]] std::optional<Head> head() const;

  /// True if nothing can happen until its sender does something. The caller then takes it off the stirred
  /// streams.
  bool try_to_rest();

  [[nodiscard]] bool closed() const { return closed_; }
  /// Closed, and no other thread holds any of its memory.
  bool can_be_destroyed();

  /// For the scheduler: the time that its batches took, raised so that idleness earns nothing.
  Clock::duration served{};
  /// For the engine: until then it delivers nothing, having had more than its share of the data thread.
  TimePoint paused_until{};

 private:
  struct Sizes {
    StreamMemory memory;
    std::uint64_t credit_bytes = 0;
  };

  [[nodiscard]] Sizes choose_sizes() const;
  void stir();
  void follow_input();
  void run_resident(TimePoint now);
  void shed(TimePoint now);
  bool try_to_open();
  void hear_from_steps(Job& job);
  bool deliver_next(std::size_t index);
  bool try_to_pass_gap(Product& product);
  bool acknowledge();
  [[nodiscard]] bool is_waiting() const;
  [[nodiscard]] std::size_t notices() const;
  [[nodiscard]] std::uint64_t needed_byte() const;
  [[nodiscard]] std::uint64_t in_use_from() const;
  [[nodiscard]] std::uint64_t ready_samples() const;

  StreamOptions options_;
  const std::uint64_t sample_bytes_;
  Backend& backend_;
  const StreamServices services_;
  Lane lane_ = Lane::short_frames;
  const Sizes sizes_;
  MemoryBudget::Share credit_memory_;
  std::stop_source abandoning_;
  std::future<std::unique_ptr<StreamResources>> preparing_;
  std::unique_ptr<StreamResources> resources_;

  Input input_;
  std::deque<Product> products_;
  std::vector<Branch> branches_;
  /// The work that may still be reading the sample ring.
  std::vector<std::shared_ptr<Work>> in_flight_;
  /// Empty unless it has a resident that works.
  std::optional<ResidentRunner> resident_;
  /// The product whose turn it is to deliver.
  std::size_t next_to_deliver_ = 0;

  /// Whether the daemon reads or writes buffers that the client has lent it.
  bool borrows_ = false;

  /// These two spare the data thread a look at every product in every turn. A stream is idle when nothing can
  /// happen until its sender does something.
  bool may_have_work_ = false;
  bool is_idle_ = false;
  bool is_stirred_ = false;

  std::uint64_t acknowledged_bytes_ = 0;
  std::uint64_t settled_blocks_ = 0;
  /// In the gaps that name no product.
  std::uint64_t samples_dropped_ = 0;
  std::optional<CloseReason> close_reason_;
  std::optional<Error> failure_;
  TimePoint abandon_at_ = TimePoint::max();
  bool closed_ = false;
  /// Last, since it may hold loans from the products' rings.
  std::unique_ptr<StreamListener> listener_;
};

}  // namespace fftd
