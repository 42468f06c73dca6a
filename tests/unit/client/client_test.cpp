// The C++ client against real daemons, through their sockets.
#include <cmath>
#include <numbers>

#include "tests/unit/client/daemons.hpp"

namespace fftd::test {
namespace {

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

TEST(Messages, AreTakenApartAsTheyWereBeforeTheyHadProducts) {
  const auto [why, totals] = Closed{CloseReason::shutdown, {.samples_in = 7}};
  EXPECT_EQ(why, CloseReason::shutdown);
  EXPECT_EQ(totals.samples_in, 7);
  const Events found{.events = {Event{}}, .omitted = 2};
  const auto& [events, omitted] = found;
  EXPECT_EQ(events.size(), 1);
  EXPECT_EQ(omitted, 2);
  Gap gap{3, 4, GapReason::overflow};
  auto& [index, samples, reason] = gap;
  samples += index;
  EXPECT_EQ(gap.samples, 7);
  EXPECT_EQ(reason, GapReason::overflow);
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

TEST_P(Clients, EachProductGivesTheRowsOfAStreamOfItsOwn) {
  ProductExchange exchange(60'000, kUnlikeProducts);
  Client client(endpoint_, kPatient);
  Stream stream = client.open(exchange.request, exchange.handlers());
  EXPECT_EQ(stream.info().products.at("sparse").settings.at("hop"), "1000");
  EXPECT_EQ(stream.info().products.at("fine").settings.at("format"), "ci24_le");
  EXPECT_EQ(stream.info().products.at("fine").noise_bandwidth_bins, 1);
  stream.write(exchange.next());
  const Closed closed = stream.close();
  exchange.expect_products_whole(closed);
  EXPECT_EQ(closed.products.at("sparse").samples_unused, 60'000 - 60 * 64);
}

TEST_P(Clients, ArraysGoInTheHeaderOrInFramesOfTheirOwn) {
  ProductExchange exchange(
      40'000, {{"short", {{"size", "8"}, {"hop", "4000"}}}, {"long", {{"size", "1000"}}}, {"plain", {}}});
  StreamRequest request = exchange.request;
  for (const auto& [name, size] : {std::pair("short", 8), std::pair("long", 1000)}) {
    std::vector<double> hann(size);
    for (int n = 0; n < size; ++n) hann[n] = 0.5 - 0.5 * std::cos(2 * std::numbers::pi * n / size);
    request.products[name].arrays["window"] = hann;
    exchange.request.products[name].settings["window"] = "hann";
  }
  request.arrays["window"] = std::vector<double>(256, 1);
  Client client(endpoint_, kPatient);
  Stream stream = client.open(request, exchange.handlers());
  stream.write(exchange.next());
  exchange.expect_products_whole(stream.close());
}

TEST_P(Clients, BadArraysAreRefusedWithTheirProduct) {
  Client client(endpoint_, kPatient);
  const auto open_with = [&](std::vector<double> window) {
    client.open({.products = {{"fine", {{{"size", "16"}}, {{"window", std::move(window)}}}}}}, {});
  };
  EXPECT_ERROR(open_with(std::vector<double>(100, 1)), "bad_settings: product fine: window");
  EXPECT_ERROR(open_with(std::vector<double>(16, NAN)), "bad_settings: product fine: window");
  // Over ZeroMQ, this is beyond the frames that this daemon takes.
  const std::string refusal = GetParam().ends_with("tcp") ? "too_large: the daemon hangs up on an array"
                                                          : "bad_settings: product fine: window";
  EXPECT_ERROR(open_with(std::vector<double>(1 << 21, 1)), refusal);
  EXPECT_ERROR(open_with(std::vector<double>((1 << 21) + 1, 1)), "bad_settings: product fine: window");
  EXPECT_ERROR(client.open({.settings = {{"window", std::string(70'000, '1')}}}, {}),
               "too_large: the settings");
  open_with(std::vector<double>(16, 1));
}

TEST_P(Clients, ASubscriberHearsOneProduct) {
  ProductExchange exchange(4096, kUnlikeProducts);
  exchange.request.name = "dish";
  exchange.request.settings["publish"] = "true";
  Subscriber subscriber(config_.listen.publish[0], "adhoc/dish/overlapping/");
  Client client(endpoint_, kPatient);
  Stream stream = client.open(exchange.request, {});
  for (int tries = 0; exchange.results.size() < 5 && tries < 2000; ++tries) {
    stream.write(exchange.bytes);
    subscriber.poll(exchange.handlers(), 10ms);
  }
  EXPECT_EQ(exchange.results_of("overlapping").size(), 5);
  EXPECT_EQ(subscriber.topic(), "adhoc/dish/overlapping/");
}

TEST_P(Clients, ClippingIsCountedByChannel) {
  std::vector<std::int8_t> samples(std::size_t{2} * 16);
  samples[1] = samples[3] = 127;
  std::vector<std::uint64_t> counts;
  Client client(endpoint_, kPatient);
  Stream stream = client.open({.settings = {{"format", "ri8"}, {"channels", "2"}, {"size", "16"}}},
                              {[&](const Result& result) { counts = result.clipped_by_channel; }});
  stream.write(std::as_bytes(std::span(samples)));
  stream.close();
  EXPECT_EQ(counts, (std::vector<std::uint64_t>{0, 2}));
}

TEST_P(Clients, ManySmallLabelledBlocksAreSlowedAndNoneIsLost) {
  constexpr std::uint64_t kBlocks = 20'000;
  std::uint64_t rows = 0;
  std::uint64_t wrong = 0;
  const auto check = [&](const Result& result) {
    for (std::uint32_t row = 0; row < result.rows; ++row)
      wrong += result.frequency(0) != static_cast<double>(rows++);
  };
  Client client(endpoint_, kPatient);
  Stream stream = client.open({.settings = {{"size", "2"}}}, {check});
  ASSERT_LT(stream.info().window_bytes, kBlocks * kLabelBytes);
  const std::array<std::byte, 16> frame{};
  for (std::uint64_t block = 0; block < kBlocks; ++block) stream.write(frame, {.center_frequency = block});
  EXPECT_EQ(stream.close().totals.samples_dropped, 0);
  EXPECT_EQ(rows, kBlocks);
  EXPECT_EQ(wrong, 0);
}

TEST_P(Clients, AnAbandonedStreamsWorkIsDropped) {
  // Finishing would take minutes on a CPU, and the name is free only once the stream has ended.
  const StreamRequest costly{
      .name = "costly",
      .settings = {{"format", "ci8"}, {"hop", "1"}, {"output", "power"}, {"average", "all"}}};
  const auto end = std::chrono::steady_clock::now() + kPatient.timeout;
  const auto give_up = [end] {
    if (std::chrono::steady_clock::now() > end) throw std::runtime_error("the work went on");
  };
  Client client(endpoint_, {.timeout = kPatient.timeout, .on_wait = give_up});
  {
    Stream stream = client.open(costly, {});
    stream.write(std::vector<std::byte>(stream.info().window_bytes));
  }
  EXPECT_EQ(client.open(costly, {}).close().totals.samples_in, 0);
}

INSTANTIATE_TEST_SUITE_P(, Clients,
                         testing::Values("cpu_tcp", "cpu_shm", "cpu_auto", "gpu_tcp", "gpu_shm", "gpu_auto"),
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

TEST_P(Timeouts, ADaemonThatPlansForLongerThanTheTimeoutIsWaitedFor) {
  // The pause lets the answer to each ping arrive before the client goes to sleep for it.
  Client client(endpoint_, {.timeout = 400ms, .on_wait = [] { std::this_thread::sleep_for(5ms); }});
  Stream stream = client.open({.settings = {{"size", "2097143"}, {"window", "kaiser:700"}}}, {});
  EXPECT_EQ(stream.close().totals.samples_in, 0);
}

TEST_P(Timeouts, AFrozenDaemonEndsAWriteThatWaitsForTheWindow) {
  replace_with_process();
  Client client(endpoint_, {.timeout = 1s});
  Stream stream = client.open({.settings = kOverlapping}, {});
  process_->freeze();
  EXPECT_ERROR(stream.write(std::vector<std::byte>(2 * stream.info().window_bytes)), "timeout: no answer");
}

TEST_P(Timeouts, OnWaitMayEndAWait) {
  replace_with_process();
  bool cancelled = false;
  const auto stop_if_cancelled = [&] {
    if (cancelled) throw Error(ErrorCode::timeout, "cancelled");
  };
  Client client(endpoint_, {.timeout = kPatient.timeout, .on_wait = stop_if_cancelled});
  Stream stream = client.open({.settings = kOverlapping}, {});
  process_->freeze();
  cancelled = true;
  EXPECT_ERROR(stream.close(), "timeout: cancelled");
}

INSTANTIATE_TEST_SUITE_P(, Timeouts, testing::Values("cpu_tcp", "cpu_shm", "cpu_auto"),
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

INSTANTIATE_TEST_SUITE_P(, Endings, testing::Values("cpu_tcp", "cpu_shm", "cpu_auto"),
                         [](const auto& each) { return each.param; });

}  // namespace
}  // namespace fftd::test
