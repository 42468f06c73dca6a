#pragma once

#include <deque>
#include <functional>

#include "pipeline/backend.hpp"
#include "tests/unit/received.hpp"

namespace fftd::test {

/// The sum of these over a row's frames is what a ScriptedBackend puts at the start of that row.
std::uint64_t fingerprint(std::span<const std::byte> frame);
std::uint64_t fingerprint_in(const Received& result, std::size_t row);

/// Seeded, and the same for the whole run.
std::span<const std::byte> random_bytes();

/// A back end whose batches finish when the test says so, in any order. It spoils a job's output as soon as
/// it may and reads the input as late as it may, so memory that the engine lets go of too soon shows in a
/// row. It counts every sample of a frame as clipped.
class ScriptedBackend final : public Backend {
 public:
  struct Submission {
    std::size_t jobs;
    std::uint32_t frames;
    bool alone;

    bool operator==(const Submission&) const = default;
  };
  enum class Fault : std::uint8_t { none, at_submit, at_finish };

  [[nodiscard]] std::size_t in_flight() const { return flights_.size(); }
  /// Finishes the batch that has this many older ones in flight.
  void finish(std::size_t older = 0);

  [[nodiscard]] std::string_view name() const override { return "cpu"; }
  [[nodiscard]] std::string description() const override { return "scripted"; }
  [[nodiscard]] std::uint64_t host_bytes(const Recipe&) const override { return 0; }
  [[nodiscard]] Clock::duration frame_time(const Recipe& recipe) const override {
    return time_of_frame(recipe);
  }
  [[nodiscard]] Clock::duration short_batch() const override { return std::chrono::milliseconds(1); }
  std::shared_ptr<Plan> make_plan(const Recipe& recipe, PlanEffort effort) override;
  std::unique_ptr<StreamState> attach(const Attachment& stream) override;
  [[nodiscard]] std::size_t slots() const override { return 3; }
  void submit(std::size_t slot, Batch& batch) override;
  bool finished(std::size_t slot) override;
  void offer(const Head& head) override { last_head = {head.start, head.end}; }
  [[nodiscard]] bool needs_polling() const override { return false; }

  /// Otherwise every batch finishes when it is asked about.
  bool stalled = true;
  Fault fault = Fault::none;
  /// What a frame is expected to take, and how many times longer it then does.
  std::function<Clock::duration(const Recipe&)> time_of_frame = [](const Recipe& recipe) {
    return std::chrono::nanoseconds(recipe.framing().frame_samples);
  };
  std::function<int(const Recipe&)> slowness = [](const Recipe&) { return 1; };
  /// Runs on a planning thread, and may wait or throw.
  std::function<void(Plan&)> on_plan;
  /// Runs as a stream's state is freed, and may wait.
  std::function<void()> on_free;
  std::function<void()> on_finish;
  std::vector<Submission> submissions;
  std::pair<std::uint64_t, std::uint64_t> last_head;

 private:
  struct Flight {
    std::size_t slot;
    Batch* batch;
    bool computed = false;
  };
  std::deque<Flight> flights_;
};

}  // namespace fftd::test
