// The C++ client against real daemons, through their sockets.
#include "fftd/client.hpp"

#include <fmt/core.h>
#include <gtest/gtest.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <fstream>
#include <random>
#include <thread>

#include "server/embedded_daemon.hpp"
#include "tests/unit/received.hpp"

namespace fftd::test {
namespace {

using namespace std::chrono_literals;
using server::EmbeddedDaemon;

const SettingValues kOverlapping = {{"format", "ci24_le"}, {"size", "256"}, {"hop", "192"}};
constexpr std::size_t kSample = 6;
/// For tests in which the time does run out.
const ClientOptions kImpatient{.timeout = 200ms};
const ClientOptions kPatient{.timeout = 60s};

/// A signal to send, and what comes back for it.
struct Exchange {
  explicit Exchange(std::size_t samples, SettingValues given = kOverlapping, unsigned seed = 1)
      : settings(std::move(given)),
        signal(reference::noise(settings, samples, seed)),
        bytes(reference::pack(settings, signal)) {}

  Handlers handlers() {
    return {.on_result = [this](const Result& result) { results.emplace_back(result, result.data); },
            .on_gap = [this](const Gap& gap) { gaps.push_back(gap); }};
  }

  Stream open(Client& client) { return client.open({.settings = settings}, handlers()); }

  std::span<const std::byte> next(std::size_t most = SIZE_MAX) {
    const auto piece = std::span(bytes).subspan(sent, std::min(most, bytes.size() - sent));
    sent += piece.size();
    return piece;
  }

  void expect_whole(const Closed& closed) const {
    const auto rows = reference::rows_of(settings, signal);
    EXPECT_EQ(difference(results, rows), "");
    EXPECT_EQ(gaps.size(), 0);
    EXPECT_EQ(closed.reason, CloseReason::client);
    EXPECT_EQ(closed.totals.rows_out, rows.size());
    EXPECT_EQ(closed.totals.samples_in, bytes.size() / kSample);
    EXPECT_EQ(closed.totals.samples_unused, bytes.size() / kSample - rows.back().sample_index - 256);
    EXPECT_EQ(closed.totals.samples_dropped, 0);
  }

  SettingValues settings;
  reference::Signal signal;
  std::vector<std::byte> bytes;
  std::size_t sent = 0;
  std::vector<Received> results;
  std::vector<Gap> gaps;
};

/// The code and the message of what `call` throws.
std::string error_of(const std::function<void()>& call) {
  try {
    call();
  } catch (const Error& error) {
    return std::string(name_of(error.code())) + ": " + error.what();
  }
  return "no error";
}

#define EXPECT_ERROR(statement, start) \
  EXPECT_EQ(error_of([&] { statement; }).substr(0, std::string_view(start).size()), start)

void poll_until(Client& client, const std::function<bool()>& done) {
  const auto end = std::chrono::steady_clock::now() + kPatient.timeout;
  while (!done() && std::chrono::steady_clock::now() < end) client.poll(10ms);
  ASSERT_TRUE(done());
}

/// The real program, since a thread cannot be frozen or killed.
class DaemonProcess {
 public:
  DaemonProcess(const DaemonConfig& config, const std::filesystem::path& config_file) {
    std::ofstream(config_file) << to_yaml(config);
    const auto program = std::filesystem::read_symlink("/proc/self/exe").replace_filename("fftd");
    pid_ = fork();
    if (pid_ < 0) throw std::runtime_error("cannot fork");
    if (pid_ > 0) return;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    execl(program.c_str(), "fftd", "--config", config_file.c_str(), nullptr);
    _exit(1);
  }
  DaemonProcess(const DaemonProcess&) = delete;
  DaemonProcess& operator=(const DaemonProcess&) = delete;
  ~DaemonProcess() {
    kill(pid_, SIGKILL);
    waitpid(pid_, nullptr, 0);
  }

  void freeze() const {
    kill(pid_, SIGSTOP);
    waitpid(pid_, nullptr, WUNTRACED);
  }

 private:
  pid_t pid_;
};

/// The parameter is `BACKEND_TRANSPORT`. Each test starts with a daemon, whose successors take its addresses.
class Clients : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    const std::string backend = GetParam().substr(0, 3);
    std::filesystem::create_directory(folder_);
    config_.listen = {{"tcp://127.0.0.1:0"}, {"tcp://127.0.0.1:0"}, std::nullopt, folder_ / "rings"};
    config_.engine.backend = backend == "gpu" ? BackendChoice::gpu : BackendChoice::cpu;
    config_.limits.max_block_bytes = 64 * kKiB;
    try {
      config_.listen = daemon_.emplace(config_).listening();
    } catch (const std::exception& error) {
      ASSERT_TRUE(may_be_missing(backend)) << error.what();
      GTEST_SKIP() << "no GPU: " << error.what();
    }
    endpoint_ =
        GetParam().ends_with("tcp") ? config_.listen.ingest[0] : "shm://" + *config_.listen.shared_memory;
  }

  void TearDown() override {
    daemon_.reset();
    std::filesystem::remove_all(folder_);
  }

  /// Returns once it answers.
  void replace_with_process() {
    daemon_.reset();
    process_.emplace(config_, folder_ / "fftd.yaml");
    Client(endpoint_, kPatient).open({.settings = kOverlapping}, {}).close();
  }

  void kill_and_restart() {
    process_.reset();
    daemon_.emplace(config_);
  }

  const std::filesystem::path folder_ = testing::TempDir() + "fftd-tests-" + std::to_string(getpid());
  DaemonConfig config_;
  std::string endpoint_;
  std::optional<EmbeddedDaemon> daemon_;
  std::optional<DaemonProcess> process_;
};

TEST_P(Clients, AWriteOfManyWindowsLosesNothing) {
  Exchange exchange(300'000);
  Client client(endpoint_, kPatient);
  Stream stream = exchange.open(client);
  EXPECT_EQ(stream.info().backend, GetParam().substr(0, 3));
  EXPECT_EQ(stream.info().settings.at("hop"), "192");
  ASSERT_LT(stream.info().window_bytes, exchange.bytes.size());
  stream.write(exchange.next());
  exchange.expect_whole(stream.close());
}

TEST_P(Clients, EachWayOfWritingGivesTheSameRowsSideBySide) {
  Exchange copied(20'000, kOverlapping, 1);
  Exchange in_place(20'000, kOverlapping, 2);
  const auto shared = std::make_shared<Exchange>(20'000, kOverlapping, 3);
  Client client(endpoint_, kPatient);
  std::array streams{copied.open(client), in_place.open(client), shared->open(client)};
  while (copied.sent < copied.bytes.size()) {
    streams[0].write(copied.next(1001));
    const auto piece = in_place.next(1001);
    std::ranges::copy(piece, streams[1].reserve(2000).begin());
    streams[1].commit(piece.size());
    streams[2].write_shared(shared->next(1001), shared);
  }
  copied.expect_whole(streams[0].close());
  in_place.expect_whole(streams[1].close());
  shared->expect_whole(streams[2].close());
}

TEST_P(Clients, LabelsComeBackExactWithoutAClose) {
  constexpr std::uint64_t kIndex = (std::uint64_t{1} << 60U) + 1;
  constexpr std::int64_t kTime = 1'700'000'000'123'456'789;
  Exchange exchange(512);
  Client client(endpoint_, kPatient);
  Stream stream = exchange.open(client);
  stream.write(exchange.next(256 * kSample), {kIndex, kTime, 10e9, 1e6});
  stream.write(exchange.next(), {.sample_index = kIndex + 1000});
  poll_until(client, [&] { return exchange.results.size() == 2; });
  const Received& last = exchange.results.at(1);
  EXPECT_EQ(last.sample_index, kIndex + 1000);
  EXPECT_EQ(last.time_ns, kTime + 1'000'000);
  EXPECT_EQ(last.frequency(64), 10e9 + 250e3);
  EXPECT_GT(last.latency_ns.total, 0);
  EXPECT_EQ(exchange.gaps.at(0).sample_index, kIndex + 256);
  EXPECT_EQ(exchange.gaps.at(0).samples, 744);
}

TEST_P(Clients, RefusalsNameTheirCauseAndLeaveTheClientUsable) {
  Exchange exchange(2000);
  Client client(endpoint_, kPatient);
  EXPECT_ERROR(client.open({.settings = {{"size", "1"}}}, {}), "bad_settings: size is 1");
  EXPECT_ERROR(client.open({.name = "a/b"}, {}), "bad_message: the stream's name");
  Stream stream = exchange.open(client);
  EXPECT_ERROR(stream.reserve(64 * kKiB + 1), "too_large");
  EXPECT_ERROR(stream.commit(1), "too_large");
  stream.write(exchange.next());
  exchange.expect_whole(stream.close());
  EXPECT_ERROR(stream.write(exchange.bytes), "unknown_stream");
}

TEST_P(Clients, AnAbandonedStreamFreesItsName) {
  Exchange exchange(2000);
  Client client(endpoint_, kPatient);
  client.open({.name = "again", .settings = kOverlapping}, {}).write(exchange.next(3000));
  exchange.sent = 0;
  Stream stream = client.open({.name = "again", .settings = kOverlapping}, exchange.handlers());
  stream.write(exchange.next());
  exchange.expect_whole(stream.close());
}

INSTANTIATE_TEST_SUITE_P(, Clients, testing::Values("cpu_tcp", "cpu_shm", "gpu_tcp", "gpu_shm"),
                         [](const auto& each) { return each.param; });

class Timeouts : public Clients {};

TEST_P(Timeouts, AMissingDaemonIsNamed) {
  daemon_.reset();
  Client client(endpoint_, kImpatient);
  const std::string message = "timeout: no answer from " + endpoint_ + " in 0.2 s";
  EXPECT_ERROR(client.open({}, {}), message);
}

TEST_P(Timeouts, ADaemonThatStartsLateIsWaitedFor) {
  daemon_.reset();
  Exchange exchange(2000);
  Client client(endpoint_, kPatient);
  const std::jthread starter([&] {
    std::this_thread::sleep_for(50ms);
    daemon_.emplace(config_);
  });
  Stream stream = exchange.open(client);
  stream.write(exchange.next());
  exchange.expect_whole(stream.close());
}

TEST_P(Timeouts, AFrozenDaemonEndsAWriteThatWaitsForTheWindow) {
  replace_with_process();
  Client client(endpoint_, {.timeout = 1s});
  Stream stream = client.open({.settings = kOverlapping}, {});
  process_->freeze();
  EXPECT_ERROR(stream.write(std::vector<std::byte>(2 * stream.info().window_bytes)), "timeout: no answer");
}

INSTANTIATE_TEST_SUITE_P(, Timeouts, testing::Values("cpu_tcp", "cpu_shm"),
                         [](const auto& each) { return each.param; });

class Reconnects : public Clients {};

TEST_P(Reconnects, ADrainInMidSampleLosesNothing) {
  Exchange first(30'000, kOverlapping, 1);
  Exchange second(30'000, kOverlapping, 2);
  Client client(endpoint_, kPatient);
  std::array streams{first.open(client), second.open(client)};
  const auto write_both = [&](std::size_t bytes) {
    streams[0].write(first.next(bytes));
    streams[1].write(second.next(bytes));
  };
  write_both(10'001);
  std::atomic<bool> restarted = false;
  const std::jthread restarter([&] {
    daemon_.reset();
    daemon_.emplace(config_);
    restarted = true;
  });
  // Some of these come before the drain, some are refused by it, and some find no daemon.
  while (!restarted) {
    write_both(first.sent < first.bytes.size() / 2 ? 601 : 0);
    client.poll(3ms);
  }
  write_both(SIZE_MAX);
  first.expect_whole(streams[0].close());
  second.expect_whole(streams[1].close());
}

TEST_P(Reconnects, WhatAKilledDaemonLeftUnansweredIsSentAgain) {
  replace_with_process();
  Exchange exchange(20'000);
  Client client(endpoint_, kPatient);
  Stream stream = exchange.open(client);
  stream.write(exchange.next(300 * kSample + 1),
               {.time_ns = 7, .center_frequency = 433e6, .sample_rate = 1e9});
  poll_until(client, [&] { return !exchange.results.empty(); });
  process_->freeze();
  stream.write(exchange.next(40'000));
  kill_and_restart();
  stream.write(exchange.next());
  exchange.expect_whole(stream.close());
  const Received& last = exchange.results.back();
  EXPECT_EQ(last.frequency(0), 433e6);
  EXPECT_EQ(last.time_ns, 7 + last.sample_index);
}

TEST_P(Reconnects, FramingGoesOnFromTheLastRetuneWithOrWithoutReplies) {
  for (const std::size_t hop : {192, 1000}) {
    for (const char* reply : {"true", "false"}) {
      SCOPED_TRACE(std::to_string(hop) + " " + reply);
      Exchange exchange(4300, {{"format", "ci24_le"},
                               {"size", "256"},
                               {"hop", std::to_string(hop)},
                               {"reply", reply},
                               {"publish", "true"}});
      Client client(endpoint_, kPatient);
      Stream stream = exchange.open(client);
      for (const double frequency : {1e6, 2e6}) {
        stream.write(exchange.next(1300 * kSample), {.center_frequency = frequency});
        // A round trip, so that the daemon has taken the block.
        client.open({.settings = kOverlapping}, {}).close();
      }
      daemon_.reset();
      daemon_.emplace(config_);
      stream.write(exchange.next());
      const Totals totals = stream.close().totals;
      EXPECT_EQ(totals.rows_out, (1300 - 256) / hop + (3000 - 256) / hop + 2);
      EXPECT_EQ(totals.samples_in, 4300);
      EXPECT_EQ(totals.samples_dropped, 0);
    }
  }
}

TEST_P(Reconnects, AJumpBeforeAKillKeepsItsClockAndItsUnusedSamples) {
  replace_with_process();
  Exchange exchange(2000);
  Client client(endpoint_, kPatient);
  Stream stream = exchange.open(client);
  stream.write(exchange.next(300 * kSample), {.time_ns = 7, .sample_rate = 1e9});
  stream.write(exchange.next(300 * kSample), {.sample_index = 1000});
  poll_until(client, [&] { return exchange.results.size() == 2; });
  kill_and_restart();
  stream.write(exchange.next());
  const Totals totals = stream.close().totals;
  EXPECT_EQ(exchange.results.back().time_ns, 7 + exchange.results.back().sample_index);
  EXPECT_EQ(totals.samples_unused, (300 - 256) + (1700 - 256) % 192);
}

TEST_P(Reconnects, GapsNameNoSampleThatWasInARowOrNeverWritten) {
  replace_with_process();
  Exchange exchange(2000);
  Client client(endpoint_, {.timeout = kPatient.timeout, .resend_bytes = 500 * kSample});
  Stream stream = exchange.open(client);
  stream.write(exchange.next(256 * kSample));
  poll_until(client, [&] { return !exchange.results.empty(); });
  process_->freeze();
  stream.write(exchange.next(244 * kSample));
  stream.write(exchange.next(500 * kSample), {.sample_index = 9000});
  stream.write(exchange.next(500 * kSample));
  kill_and_restart();
  const Totals totals = stream.close().totals;

  std::string gaps;
  for (const Gap& gap : exchange.gaps)
    gaps += fmt::format("{} {}+{}; ", name_of(gap.reason), gap.sample_index, gap.samples);
  EXPECT_EQ(gaps, "disconnected 256+244; source 500+8500; disconnected 9000+500; ");
  EXPECT_EQ(totals.samples_in, 256 + 500);
  EXPECT_EQ(totals.samples_dropped, 244 + 8500 + 500);
}

TEST_P(Reconnects, ARetuneWithinALongHopIsNotSkipped) {
  replace_with_process();
  Exchange exchange(556, {{"format", "ci24_le"}, {"size", "256"}, {"hop", "1000"}});
  Client client(endpoint_, kPatient);
  Stream stream = exchange.open(client);
  stream.write(exchange.next(300 * kSample));
  poll_until(client, [&] { return !exchange.results.empty(); });
  kill_and_restart();
  // A round trip, so that the stream has moved.
  client.open({.settings = kOverlapping}, {}).close();
  stream.write(exchange.next(), {.center_frequency = 433e6});
  EXPECT_EQ(stream.close().totals.rows_out, 2);
  EXPECT_EQ(exchange.results.back().sample_index, 300);
  EXPECT_EQ(exchange.results.back().frequency(0), 433e6);
}

TEST_P(Reconnects, AStreamWaitsForItsTopicToBeFree) {
  replace_with_process();
  Exchange exchange(2000);
  StreamRequest request{.name = "dish", .settings = kOverlapping};
  request.settings["publish"] = "true";
  Client client(endpoint_, kPatient);
  Stream stream = client.open(request, exchange.handlers());
  kill_and_restart();
  Client rival(endpoint_, kPatient);
  Stream holder = rival.open(request, {});
  // Its refusal comes before the answers to this one.
  client.open({.settings = kOverlapping}, {}).close();
  holder.close();
  stream.write(exchange.next());
  exchange.expect_whole(stream.close());
}

TEST_P(Reconnects, AWriterThatNeverFillsItsWindowStillMoves) {
  Exchange exchange(256 + 192 * 100);
  Client client(endpoint_, kPatient);
  Stream stream = exchange.open(client);
  daemon_.reset();
  daemon_.emplace(config_);
  stream.write(exchange.next(256 * kSample));
  while (exchange.results.empty() && exchange.sent < stream.info().window_bytes / 2) {
    stream.write(exchange.next(kSample));
    std::this_thread::sleep_for(5ms);
  }
  EXPECT_FALSE(exchange.results.empty());
  stream.write(exchange.next());
  exchange.expect_whole(stream.close());
}

Handlers describing(std::string& rows, std::string& gaps) {
  const auto on_result = [&rows](const Result& result) {
    for (std::uint64_t row = 0; row < result.rows; ++row) {
      const std::uint64_t later = row * result.row_step;
      rows += fmt::format("{} {} {} {}\n", result.sample_index + later, result.averaged, result.frequency(0),
                          result.time_ns ? *result.time_ns + later : 0);
    }
  };
  const auto on_gap = [&gaps](const Gap& gap) {
    gaps += fmt::format("{} {}+{}\n", name_of(gap.reason), gap.sample_index, gap.samples);
  };
  return {on_result, on_gap};
}

TEST_P(Reconnects, KillsAmongRandomBlocksAndBreaksChangeNothing) {
  replace_with_process();
  const auto history = [&](bool kills) {
    Client client(endpoint_, kPatient);
    std::array<std::string, 3> rows;
    std::array<std::string, 3> gaps;
    std::vector<Stream> streams;
    for (const char* hop : {"10", "64", "700"}) {
      const SettingValues settings = {
          {"size", "64"}, {"hop", hop}, {"output", "power"}, {"average", "3"}, {"sample_rate", "1e9"}};
      streams.push_back(
          client.open({.settings = settings}, describing(rows.at(streams.size()), gaps.at(streams.size()))));
    }
    std::mt19937 random(GTEST_FLAG_GET(random_seed));
    for (std::uint64_t step = 0, index = 0; step < 80; ++step) {
      const std::array<Labels, 4> breaks{{{.sample_index = index + 9},
                                          {.sample_index = 0, .time_ns = 1'000'000 * step},
                                          {.sample_index = index / 2},
                                          {.center_frequency = step}}};
      const Labels labels = random() % 2 == 0 ? breaks.at(random() % breaks.size()) : Labels{};
      const std::vector<std::byte> block(8 * (1 + random() % 500));
      const std::size_t cut = random() % block.size();
      index = labels.sample_index.value_or(index) + block.size() / 8;
      for (Stream& stream : streams) stream.write(std::span(block).first(cut), labels);
      if (kills && step % 20 == 10) {
        process_.reset();
        process_.emplace(config_, folder_ / "fftd.yaml");
      }
      // A round trip, so that results are in and the streams have moved.
      if (random() % 4 == 0) client.open({.settings = kOverlapping}, {}).close();
      for (Stream& stream : streams) stream.write(std::span(block).subspan(cut));
    }
    std::string text;
    for (std::size_t each = 0; each < streams.size(); ++each) {
      const Totals totals = streams[each].close().totals;
      EXPECT_GT(totals.rows_out, 0);
      text += fmt::format("{}{}{} {} {} {}\n", rows.at(each), gaps.at(each), totals.samples_in,
                          totals.samples_unused, totals.samples_dropped, totals.rows_out);
    }
    return text;
  };
  const std::string undisturbed = history(false);
  EXPECT_EQ(history(true), undisturbed);
}

TEST_P(Reconnects, WhatWasTooMuchToKeepIsAnExactGap) {
  replace_with_process();
  Exchange exchange(192 * 100);
  Client client(endpoint_, {.timeout = kPatient.timeout, .resend_bytes = 10 * 192 * kSample});
  Stream stream = exchange.open(client);
  process_->freeze();
  for (int block = 0; block < 40; ++block) stream.write(exchange.next(192 * kSample));
  kill_and_restart();
  poll_until(client, [&] { return !exchange.gaps.empty(); });
  stream.write(exchange.next());
  const Totals totals = stream.close().totals;

  ASSERT_EQ(exchange.gaps.size(), 1);
  EXPECT_EQ(exchange.gaps[0].reason, GapReason::disconnected);
  EXPECT_EQ(exchange.gaps[0].sample_index, 0);
  EXPECT_EQ(exchange.gaps[0].samples, 30 * 192);
  EXPECT_EQ(totals.samples_dropped, 30 * 192);
  EXPECT_EQ(totals.samples_in, 70 * 192);
  const auto rows = reference::rows_of(exchange.settings, exchange.signal);
  EXPECT_EQ(difference(exchange.results, std::span(rows).subspan(30)), "");
}

INSTANTIATE_TEST_SUITE_P(, Reconnects, testing::Values("cpu_tcp", "gpu_tcp"),
                         [](const auto& each) { return each.param; });

class Endings : public Clients {};

TEST_P(Endings, AStreamThatCannotMoveEndsWithItsDaemonAndKeepsItsRows) {
  Exchange exchange(2000);
  Client client(endpoint_, {.timeout = kPatient.timeout, .resend_bytes = 0});
  Stream stream = exchange.open(client);
  stream.write(exchange.next());
  daemon_.reset();
  while (client.poll(50ms)) {
  }
  const Closed closed = stream.close();
  EXPECT_EQ(closed.reason, CloseReason::shutdown);
  EXPECT_EQ(closed.totals.samples_in, 2000);
  EXPECT_EQ(difference(exchange.results, reference::rows_of(exchange.settings, exchange.signal)), "");
  EXPECT_ERROR(stream.write(exchange.bytes), "shutting_down");
}

TEST_P(Endings, AKilledDaemonWithNoSuccessorIsATimeout) {
  replace_with_process();
  Client client(endpoint_, {.timeout = 1s});
  Stream stream = client.open({.settings = kOverlapping}, {});
  process_.reset();
  EXPECT_ERROR(stream.close(), "timeout");
}

INSTANTIATE_TEST_SUITE_P(, Endings, testing::Values("cpu_tcp", "cpu_shm"),
                         [](const auto& each) { return each.param; });

}  // namespace
}  // namespace fftd::test
