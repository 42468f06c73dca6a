// With `latency: lowest` the client takes a row from its forecast or from its notice, whichever it meets
// first.
#include "common/worker_pool.hpp"
#include "tests/unit/client/daemons.hpp"

namespace fftd::test {
namespace {

const SettingValues kLowest = {{"format", "ci24_le"}, {"size", "1024"}, {"latency", "lowest"}};
constexpr std::size_t kFrameBytes = 1024 * kSample;

class LowestLatency : public Clients {
 protected:
  void SetUp() override {
    if (usable_cores() < 2) GTEST_SKIP() << "one core cannot be kept awake";
    Clients::SetUp();
  }

  static void expect_each_row_once(const Exchange& exchange, const Closed& closed) {
    const auto rows = reference::rows_of(exchange.settings, exchange.signal);
    EXPECT_EQ(difference(exchange.results, rows), "");
    EXPECT_EQ(closed.totals.rows_out, rows.size());
    for (std::uint64_t seq = 0; const Received& result : exchange.results) EXPECT_EQ(result.seq, seq++);
  }
};

TEST_P(LowestLatency, EachRowComesOnceWithItsFlawsAndItsTimes) {
  constexpr std::size_t kFrames = 300;
  Exchange exchange(kFrames * 1024, kLowest);
  for (double& component : exchange.signal) component /= 2;
  for (std::size_t frame = 0; frame < kFrames; frame += 3) exchange.signal[2048 * frame] = -1;
  exchange.bytes = reference::pack(kLowest, exchange.signal);
  Client client(endpoint_, kPatient);
  Stream stream = exchange.open(client);
  ASSERT_EQ(stream.info().why_usual, "");
  // One at a time, and then in a rush.
  for (std::size_t frame = 1; frame <= kFrames - 40; ++frame) {
    stream.write(exchange.next(kFrameBytes));
    poll_until(client, [&] { return exchange.results.size() == frame; });
  }
  stream.write(exchange.next());
  expect_each_row_once(exchange, stream.close());
  for (const Received& result : exchange.results) {
    EXPECT_EQ(result.clipped, result.seq % 3 == 0 ? 1 : 0);
    EXPECT_GE(result.latency_ns.total, result.latency_ns.queue.value() + result.latency_ns.compute.value());
  }
}

TEST_P(LowestLatency, ARowStaysAsItIsWhileItsHandlerRuns) {
  // Their bytes are several times the row ring's.
  constexpr std::size_t kRows = 300;
  const SettingValues settings = {{"format", "ci24_le"},
                                  {"size", "65536"},
                                  {"hop", "16"},
                                  {"precision", "double"},
                                  {"latency", "lowest"}};
  Exchange exchange(65536 + (kRows - 1) * 16, settings);
  std::size_t rows = 0;
  Handlers handlers;
  handlers.on_result = [&](const Result& result) {
    if (rows++ > 0) return;
    const std::vector<std::byte> at_first(result.data.begin(), result.data.end());
    std::this_thread::sleep_for(std::chrono::milliseconds(300));
    EXPECT_TRUE(std::ranges::equal(result.data, at_first));
  };
  Client client(endpoint_, kPatient);
  Stream stream = client.open({.settings = settings}, std::move(handlers));
  ASSERT_EQ(stream.info().why_usual, "");
  stream.write(exchange.next());
  EXPECT_EQ(stream.close().totals.rows_out, kRows);
}

INSTANTIATE_TEST_SUITE_P(, LowestLatency,
                         testing::Values("cpu_tcp", "cpu_shm", "cpu_auto", "gpu_tcp", "gpu_shm", "gpu_auto"),
                         [](const auto& each) { return each.param; });

class LowestLatencyMoves : public LowestLatency {};

TEST_P(LowestLatencyMoves, AStreamGoesOnAtAnotherDaemon) {
  SettingValues settings = kLowest;
  settings["hop"] = "700";
  Exchange exchange(30'000, settings);
  replace_with_process();
  Client client(endpoint_, kPatient);
  Stream stream = exchange.open(client);
  stream.write(exchange.next(10'000 * kSample));
  poll_until(client, [&] { return exchange.results.size() == 13; });
  kill_and_restart();
  stream.write(exchange.next());
  expect_each_row_once(exchange, stream.close());
  EXPECT_EQ(stream.info().settings.at("latency"), "lowest");
}

INSTANTIATE_TEST_SUITE_P(, LowestLatencyMoves, testing::Values("cpu_auto", "gpu_auto"),
                         [](const auto& each) { return each.param; });

}  // namespace
}  // namespace fftd::test
