// The engine and its scheduler, against a back end that stalls, reorders and fails.
#include <gtest/gtest.h>

#include <algorithm>
#include <future>

#include "tests/unit/rig.hpp"

namespace fftd::test {
namespace {

using Submissions = std::vector<ScriptedBackend::Submission>;

const SettingValues kFrames = {{"format", "ci16_le"}, {"size", "256"}};
const SettingValues kLongFrames = {{"format", "ci16_le"}, {"size", "1024"}};
constexpr std::size_t kFrame = 4 * 256;
constexpr std::size_t kBatch = 8 * kFrame;

/// Rows of one frame each must follow `random_bytes` from the start, in order and without a hole.
void expect_frames(const Sender& sender, std::size_t frames, std::size_t frame_bytes = kFrame) {
  ASSERT_EQ(sender.rows(), frames);
  std::size_t frame = 0;
  std::uint64_t seq = 0;
  for (const Received& result : sender.results) {
    ASSERT_EQ(result.seq, seq++);
    for (std::size_t row = 0; row < result.rows; ++row, ++frame) {
      const auto samples = random_bytes().subspan(frame * frame_bytes, frame_bytes);
      ASSERT_EQ(fingerprint_in(result, row), fingerprint(samples)) << "row " << frame;
    }
  }
}

class Scheduling : public testing::Test, public ScriptedRig {
 protected:
  Sender& open_busy(std::size_t bytes, const SettingValues& settings = kFrames) {
    Sender& sender = open(settings);
    send(sender, bytes);
    settle();
    return sender;
  }

  void steps(int count) {
    for (int done = 0; done < count; ++done) step();
  }

  void let_run() {
    backend.stalled = false;
    settle();
  }
};

TEST_F(Scheduling, ALoneFrameLeavesAtOnceAndWhatWaitsIsBatched) {
  Sender& sender = open(kFrames);
  for (int frame = 0; frame < 8; ++frame) {
    send(sender, kFrame);
    settle();
  }
  EXPECT_EQ(backend.submissions, (Submissions{{1, 1, true}, {1, 1, false}, {1, 1, false}}));
  step();
  EXPECT_EQ(backend.submissions.back().frames, 5);
  let_run();
  expect_frames(sender, 8);
}

TEST_F(Scheduling, TheStartOfAFrameIsOfferedWhileTheBackEndIsIdle) {
  using Bytes = std::pair<std::uint64_t, std::uint64_t>;
  Sender& sender = open_busy(100);
  EXPECT_EQ(backend.last_head, Bytes(0, 100));
  send(sender, kFrame);
  settle();
  EXPECT_EQ(backend.last_head, Bytes(0, 100));
  let_run();
  EXPECT_EQ(backend.last_head, Bytes(kFrame, kFrame + 100));
}

TEST_F(Scheduling, ResultsAndGapsKeepTheirOrderWhenBatchesFinishBackwards) {
  Sender& sender = open_busy(2 * kBatch);
  send(sender, kBatch, {.sample_index = 1'000'000});
  settle();
  step(2);
  step(1);
  EXPECT_EQ(sender.order, "");
  step(0);
  EXPECT_EQ(sender.order, "rrgr");
  expect_frames(sender, 24);
}

TEST_F(Scheduling, AStalledBackEndHoldsTheAcksBackAndLosesNothing) {
  Sender& sender = open_busy(4 * kMiB);
  EXPECT_EQ(sender.acknowledged, kMiB) << "the sample ring's worth";
  EXPECT_EQ(sender.rows(), 0);
  // The oldest batch still reads the start of the ring, however many later ones finish.
  for (int later = 0; later < 200 && backend.in_flight() > 1; ++later) step(1);
  EXPECT_EQ(sender.acknowledged, kMiB);
  let_run();
  EXPECT_EQ(sender.acknowledged, 4 * kMiB);
  expect_frames(sender, 4 * kMiB / kFrame);
}

TEST_F(Scheduling, SmallBlocksShareAnAckOnlyWhileTheEngineIsBusy) {
  Sender& sender = open_busy(kFrame / 2);
  EXPECT_EQ(sender.acknowledged, kFrame / 2);
  send(sender, kFrame);
  settle();
  EXPECT_EQ(sender.acknowledged, kFrame / 2);
  step();
  EXPECT_EQ(sender.acknowledged, sender.sent) << "the half frame's too";
}

TEST_F(Scheduling, HeavyStreamsGetEqualTimeWhateverTheirSize) {
  const Sender& first = open_busy(2 * kMiB);
  const Sender& second = open_busy(2 * kMiB);
  const Sender& longer = open_busy(2 * kMiB, kLongFrames);
  steps(180);
  // A batch of the long frames takes as long as four of the short ones.
  EXPECT_NEAR(first.rows(), 80 * 8, 4 * 8);
  EXPECT_NEAR(second.rows(), 80 * 8, 4 * 8);
  EXPECT_NEAR(longer.rows(), 20 * 8, 8);
}

TEST_F(Scheduling, AStreamIsChargedWhatItTakesAndItsBatchesAreKeptShort) {
  // Its frames take 307 µs where 1 µs was expected, and the other's take 102 µs.
  backend.slowness = [](const Recipe& recipe) { return recipe.framing().frame_samples == 1024 ? 300 : 400; };
  const Sender& costly = open_busy(4 * kMiB, kLongFrames);
  const Sender& cheap = open_busy(4 * kMiB);
  steps(20);
  const std::size_t costly_before = costly.rows();
  const std::size_t cheap_before = cheap.rows();
  const std::size_t results_before = costly.results.size();
  steps(200);
  EXPECT_NEAR(3.0 * (costly.rows() - costly_before), cheap.rows() - cheap_before, 40);
  for (const Received& result : std::span(costly.results).subspan(results_before)) EXPECT_EQ(result.rows, 3);
}

TEST_F(Scheduling, AShortFrameNeverWaitsForALongOne) {
  backend.time_of_frame = [](const Recipe& recipe) {
    return recipe.framing().frame_samples == 1024 ? std::chrono::microseconds(5000)
                                                  : std::chrono::microseconds(1);
  };
  open_busy(2 * kMiB, kLongFrames);
  EXPECT_EQ(backend.in_flight(), 3);
  const Sender& light = open_busy(kFrame);
  step(3);
  expect_frames(light, 1);
}

TEST_F(Scheduling, AThoroughPlanReplacesAQuickOne) {
  const Sender& quick = open(kFrames);
  const Settings& settings = quick.stream->settings();
  const std::shared_ptr<Plan> thorough = engine().warm(settings).at(0);
  EXPECT_TRUE(thorough->is_best);
  EXPECT_EQ(engine().warm(settings).at(0), thorough);
}

/// Two products that frame alike, of which `wide` fills its row ring far sooner.
GivenSettings two_alike(const std::string& overflow) {
  GivenSettings settings(SettingValues{{"format", "ci16_le"}, {"size", "256"}, {"overflow", overflow}});
  settings.products = {{{"narrow", {{"output", "power"}, {"pool", "128"}}}, {"wide", {}}}};
  return settings;
}

std::size_t rows_of(const Sender& sender, const std::string& product) {
  std::size_t rows = 0;
  for (const Received& result : sender.results) rows += result.product == product ? result.rows : 0;
  return rows;
}

class SlowProduct : public Scheduling {
 protected:
  static constexpr std::size_t kAll = 12 * kMiB / kFrame;

  /// Sends in small blocks, and reads only the narrow product.
  void send_all(Sender& sender) {
    backend.stalled = false;
    sender.holds_rows = true;
    while (sender.sent < kAll * kFrame && sender.has_room(16 * kBatch)) {
      send(sender, 16 * kBatch);
      for (std::size_t results = SIZE_MAX;
           std::exchange(results, sender.results.size()) != sender.results.size();) {
        std::erase_if(sender.held_rows, [](const RowLoan& rows) { return rows.bytes.size() < 2 * kFrame; });
        settle();
      }
    }
  }

  [[nodiscard]] std::size_t frames_transformed() const {
    std::size_t frames = 0;
    for (const auto& submission : backend.submissions) frames += submission.frames;
    return frames;
  }
};

TEST_F(SlowProduct, HoldsUpItsStreamUnderBlockAndFramesAreTransformedOnce) {
  Sender& sender = open(two_alike("block"));
  send_all(sender);
  EXPECT_LT(sender.sent, kAll * kFrame);
  EXPECT_EQ(rows_of(sender, "narrow"), rows_of(sender, "wide"));
  sender.holds_rows = false;
  sender.held_rows.clear();
  close(sender);
  EXPECT_EQ(rows_of(sender, "wide"), sender.sent / kFrame);
  EXPECT_EQ(frames_transformed(), sender.sent / kFrame);
}

TEST_F(SlowProduct, LosesOnlyItsOwnRowsUnderDropAndThenSharesFramesAgain) {
  Sender& sender = open(two_alike("drop"));
  send_all(sender);
  EXPECT_EQ(rows_of(sender, "narrow"), kAll);
  sender.holds_rows = false;
  sender.held_rows.clear();
  settle();
  ASSERT_EQ(sender.gaps.size(), 1);
  EXPECT_EQ(sender.gaps[0].product, "wide");
  EXPECT_EQ(rows_of(sender, "wide") + sender.gaps[0].samples / 256, kAll);

  const std::size_t before = frames_transformed();
  send(sender, 4 * kBatch);
  close(sender);
  EXPECT_EQ(frames_transformed() - before, 4 * 8);
  EXPECT_EQ(sender.closed->totals.samples_dropped, 0);
  EXPECT_EQ(sender.closed->products.at("wide").samples_dropped, sender.gaps[0].samples);
}

TEST_F(Scheduling, IdlenessEarnsNoCredit) {
  Sender& late = open(kFrames);
  const Sender& early = open_busy(2 * kMiB);
  steps(100);
  send(late, 2 * kMiB);
  steps(43);
  EXPECT_NEAR(late.rows(), 20 * 8, 8);
  EXPECT_NEAR(early.rows(), 123 * 8, 8);
}

TEST_F(Scheduling, ALightStreamOvertakesHeavyOnes) {
  for (int heavy = 0; heavy < 5; ++heavy) open_busy(2 * kMiB, kLongFrames);
  Sender& light = open(kFrames);
  steps(10);
  for (std::size_t frames = 1; frames <= 20; ++frames) {
    send(light, kFrame);
    step();
    // It took the slot that came free, so it is the newest of the three.
    step(2);
    expect_frames(light, frames);
    steps(5);
  }
}

TEST_F(Scheduling, SmallStreamsShareABatchIfTheyShareAPlan) {
  std::vector<Sender*> alike(8);
  for (Sender*& sender : alike) sender = &open(kFrames);
  Sender& other = open(kLongFrames);
  for (Sender* sender : alike) send(*sender, kFrame);
  send(other, 4 * kFrame);
  let_run();
  std::ranges::sort(backend.submissions, {}, &ScriptedBackend::Submission::jobs);
  ASSERT_EQ(backend.submissions.size(), 3);
  EXPECT_EQ(backend.submissions[1].jobs, 2);
  EXPECT_EQ(backend.submissions[2].jobs, 6) << "the plan's max_jobs";
  for (const Sender* sender : alike) expect_frames(*sender, 1);
  expect_frames(other, 1, 4 * kFrame);
}

TEST_F(Scheduling, APlanThatTakesOneBatchLeavesTheOtherSlotsToOthers) {
  backend.on_plan = [](Plan& plan) { plan.max_batches = plan.recipe.framing().frame_samples == 256 ? 1 : 3; };
  open_busy(kMiB);
  EXPECT_EQ(backend.in_flight(), 1);
  open_busy(kMiB, kLongFrames);
  EXPECT_EQ(backend.in_flight(), 3);
}

TEST_F(Scheduling, ASlowReaderHoldsUpItsOwnStreamAlone) {
  backend.stalled = false;
  Sender& congested = open(kFrames);
  Sender& holding = open(kFrames);
  congested.congested = holding.holds_rows = true;
  send(congested, 2 * kMiB);
  send(holding, 2 * kMiB);
  expect_frames(open_busy(2 * kMiB), 2 * kMiB / kFrame);
  EXPECT_EQ(congested.rows(), 0);
  EXPECT_EQ(holding.rows(), kMiB / (8 * 256)) << "the row ring's worth";
  for (std::size_t index = 0; index < holding.held_rows.size(); ++index) {
    EXPECT_TRUE(std::ranges::equal(holding.held_rows[index].bytes, holding.results[index].bytes));
  }

  congested.congested = holding.holds_rows = false;
  holding.held_rows.clear();
  settle();
  expect_frames(congested, 2 * kMiB / kFrame);
  expect_frames(holding, 2 * kMiB / kFrame);
}

TEST_F(Scheduling, ASlowPlanHoldsUpNoOtherStream) {
  std::promise<void> planned;
  backend.on_plan = [ready = planned.get_future().share()](Plan& plan) {
    if (plan.recipe.framing().frame_samples == 1024) ready.wait();
  };
  backend.stalled = false;
  Sender& waiting = start_opening(kLongFrames);
  send(waiting, 4 * kFrame);
  expect_frames(open_busy(kBatch), 8);
  EXPECT_FALSE(waiting.opened);
  planned.set_value();
  close(waiting);
  expect_frames(waiting, 1, 4 * kFrame);
}

TEST_F(Scheduling, LongPlansHoldUpNoShortOneAndAreNotMadeForAStreamThatHasFailed) {
  std::promise<void> planned;
  std::atomic<int> long_plans = 0;
  backend.on_plan = [&long_plans, ready = planned.get_future().share()](Plan& plan) {
    if (plan.recipe.framing().frame_samples == 256) return;
    ++long_plans;
    ready.wait();
  };
  backend.stalled = false;
  std::vector<Sender*> waiting;
  for (int size = 300'000; size < 300'008; ++size)
    waiting.push_back(&start_opening(SettingValues{{"size", std::to_string(size)}}));
  expect_frames(open_busy(kBatch), 8);
  for (Sender* sender : waiting)
    sender->stream->fail({ErrorCode::unknown_stream, "its sender has gone"}, now);
  planned.set_value();
  run_until([&] { return engine().open_streams() == 1; });
  EXPECT_LE(long_plans, 2) << "those that had begun";
}

TEST(Planning, AnOpenThatWaitsForMemoryToBeFreedHoldsUpNoOtherStream) {
  // Room for two streams, whose rings take a MiB each.
  ScriptedRig rig({.max_block_bytes = 64 * kKiB, .memory = 5 * kMiB});
  std::promise<void> freed;
  rig.backend.on_free = [ready = freed.get_future().share()] { ready.wait(); };
  rig.backend.stalled = false;
  Sender& running = rig.open(kFrames);
  rig.close(rig.open(kFrames));
  const Sender& waiting = rig.start_opening(kFrames);
  rig.send(running, kBatch);
  rig.settle();
  expect_frames(running, 8);
  EXPECT_FALSE(waiting.opened || waiting.error);
  freed.set_value();
  rig.run_until([&] { return waiting.opened || waiting.error; });
  EXPECT_TRUE(waiting.opened);
}

TEST_F(Scheduling, APlanThatFailsRefusesItsStreamAloneAndFreesItsMemory) {
  backend.on_plan = [](Plan& plan) {
    if (plan.recipe.framing().frame_samples == 1024) throw Error(ErrorCode::too_large, "no such plan");
  };
  const Sender& refused = open(kLongFrames);
  ASSERT_TRUE(refused.error);
  EXPECT_EQ(refused.error->code(), ErrorCode::too_large);
  EXPECT_EQ(memory().used(), 0);
  backend.stalled = false;
  expect_frames(open_busy(kBatch), 8);
}

TEST_F(Scheduling, ADeadlineShedsWhatHasWaitedAndKeepsWhatIsFresh) {
  SettingValues fresh = kFrames;
  fresh.insert({{"overflow", "drop"}, {"deadline", "2ms"}});
  Sender& sender = open_busy(5 * kBatch, fresh);
  now += std::chrono::milliseconds(3);
  send(sender, kBatch);
  let_run();
  EXPECT_EQ(sender.order, "rrrgr");
  EXPECT_EQ(sender.gaps.at(0).sample_index, 3 * 8 * 256);
  EXPECT_EQ(sender.gaps.at(0).samples, 2 * 8 * 256);
  EXPECT_EQ(sender.results.back().sample_index, 5 * 8 * 256);
}

TEST_F(Scheduling, ADrainWithFullQueuesAnswersEverySample) {
  const std::array senders{&open_busy(2 * kMiB + 40), &open_busy(2 * kMiB + 40)};
  for (Sender* sender : senders) sender->stream->finish(CloseReason::shutdown, now);
  settle();
  EXPECT_EQ(engine().open_streams(), 2);
  let_run();
  for (const Sender* sender : senders) {
    expect_frames(*sender, 2 * kMiB / kFrame);
    ASSERT_TRUE(sender->closed);
    EXPECT_EQ(sender->closed->reason, CloseReason::shutdown);
    EXPECT_EQ(sender->closed->totals.samples_unused, 10);
  }
  EXPECT_TRUE(engine().empty());
  run_until([&] { return memory().used() == 0; });
}

TEST_F(Scheduling, AFailedStreamKeepsItsMemoryUntilTheBackEndLetsGo) {
  Sender& failed = open_busy(2 * kMiB);
  failed.stream->fail({ErrorCode::bad_message, "its sender wrote nonsense"}, now);
  steps(2);
  EXPECT_FALSE(failed.closed);
  step();
  EXPECT_TRUE(engine().empty());
  EXPECT_EQ(failed.rows(), 0);
  backend.stalled = false;
  expect_frames(open_busy(kBatch), 8);
}

TEST(Stopping, AnEngineWithFullQueuesWaitsForItsBatchesAndStartsNoMore) {
  std::size_t finished = 0;
  {
    ScriptedRig rig;
    rig.backend.on_finish = [&] { ++finished; };
    rig.send(rig.open(kFrames), 4 * kMiB);
    rig.settle();
  }
  EXPECT_EQ(finished, 3);
}

class LostBackEnd : public Scheduling, public testing::WithParamInterface<ScriptedBackend::Fault> {};

TEST_P(LostBackEnd, FailsEveryStreamWithNoWrongRow) {
  const Sender& idle = open(kLongFrames);
  const Sender& busy = open_busy(2 * kMiB);
  steps(4);
  // This batch is sound, but its rows would follow a hole.
  step(1);
  backend.fault = GetParam();
  step(1);

  expect_frames(busy, 4 * 8);
  for (const Sender* sender : {&idle, &busy}) {
    ASSERT_TRUE(sender->closed && sender->error);
    EXPECT_EQ(sender->closed->reason, CloseReason::failed);
    EXPECT_EQ(sender->error->code(), ErrorCode::backend_failed);
    EXPECT_STREQ(sender->error->what(), "the card fell off the bus");
  }
  const Totals& totals = busy.closed->totals;
  EXPECT_EQ(totals.samples_in, 2 * kMiB / 4);
  EXPECT_EQ(totals.samples_in - totals.samples_unused, 4 * 8 * 256);
  EXPECT_TRUE(engine().empty() && engine().failure());
  EXPECT_THROW(open(kFrames), Error);
}

INSTANTIATE_TEST_SUITE_P(, LostBackEnd,
                         testing::Values(ScriptedBackend::Fault::at_submit,
                                         ScriptedBackend::Fault::at_finish));

}  // namespace
}  // namespace fftd::test
