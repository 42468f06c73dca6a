// One block there and back at any pace, with the default settings and with `latency: lowest`.
#include <fmt/core.h>

#include <thread>

#include "bench/case_support.hpp"

namespace fftd::fftctl::bench {
namespace {

constexpr Workload kLowest{.lowest_latency = true};

std::string shared_memory_of(Rig& rig, const DaemonSetup& setup = {}) {
  return "shm://" + endpoint_of(rig.daemon(setup), "shared_memory");
}

/// Slow paces get the time for a dozen blocks.
double length_for(int pause_ms) { return std::max(0.5, 0.012 * pause_ms); }

Case paced(const std::string& name, const Workload& workload, int pause_ms, unsigned pieces = 1) {
  const auto run = [=](Rig& rig, Findings& findings) {
    const auto link = open_shared_memory(shared_memory_of(rig), workload, rig.ring_bytes());
    findings.add(measure_after_pauses(*link, std::chrono::milliseconds(pause_ms), pieces,
                                      length_for(pause_ms) * rig.duration()));
    finish(*link, findings);
  };
  const std::string what = pieces > 1 ? fmt::format("the last of {} pieces", pieces) : "one block";
  return {name,
          fmt::format("{} after {} ms of sleep, from a ring filled beforehand", what, pause_ms),
          run,
          Needs::patience,
          length_for(pause_ms) + 0.5,
          true};
}

/// At the default `--seconds`, that is about a million blocks on a card.
void tail(Rig& rig, Findings& findings) {
  const auto link = open_shared_memory(shared_memory_of(rig), kLowest, rig.ring_bytes());
  findings.add(measure_round_trip(*link, kBlockBytes, 30 * rig.duration()));
  finish(*link, findings);
}

void beside_busy_stream(Rig& rig, Findings& findings) {
  const auto lowest = open_shared_memory(shared_memory_of(rig), kLowest, kRingUnit);
  const auto busy = open_shared_memory(shared_memory_of(rig), kSingle, rig.ring_bytes());
  Background load(*busy);
  findings.add(measure_after_pauses(*lowest, std::chrono::milliseconds(1), 1, rig.duration()));
  load.stop();
  finish(*lowest, findings);
  finish(*busy, findings);
}

/// Short frames, whose round trip is mostly the data thread's work.
void beside_idle_streams(Rig& rig, Findings& findings) {
  constexpr Workload kShort{.size = 256};
  constexpr int kIdleStreams = 250;
  // Rings grow with the largest block. With the usual one, these streams would take 8 GiB.
  const std::string endpoint = shared_memory_of(rig, {.limits = "max_block_bytes: 64KiB"});
  const auto link = open_shared_memory(endpoint, kShort, kRingUnit);
  const auto p50_us = [&] {
    return measure_round_trip(*link, kShort.size * kShort.sample_bytes(), rig.duration() / 2).front().value;
  };
  const double alone = p50_us();
  Client client(endpoint);
  std::vector<Stream> idle;
  idle.reserve(kIdleStreams);
  while (idle.size() < kIdleStreams)
    idle.push_back(
        client.open({.settings = {{"size", "256"}, {"output", "power"}}, .ring_bytes = 65536}, {}));
  // The daemon takes a stream for idle once it has been silent for a while.
  std::this_thread::sleep_for(std::chrono::milliseconds(600));
  findings.add({{"p50_us", p50_us()}, {"alone_us", alone}});
  finish(*link, findings);
}

}  // namespace

std::vector<Case> pace_cases() {
  std::vector<Case> cases;
  cases.push_back(paced("shm-after-1ms", kSingle, 1));
  for (const int pause_ms : {10, 300}) {
    const std::string pace = fmt::format("after-{}ms", pause_ms);
    cases.push_back(gpu_floor(pace, fmt::format("the latency floor after {} ms of sleep", pause_ms)));
    cases.back().length = 2 * length_for(pause_ms);
    cases.push_back(paced("shm-" + pace, kSingle, pause_ms));
  }
  for (const bool is_double : {false, true}) {
    for (const int pause_ms : {0, 1, 10, 300}) {
      cases.push_back(paced(fmt::format("lowest-{}-{}ms", is_double ? "double" : "single", pause_ms),
                            {.double_precision = is_double, .lowest_latency = true}, pause_ms));
    }
  }
  cases.push_back(paced("lowest-pieces", kLowest, 1, 8));
  cases.push_back(
      {"lowest-tail", "latency lowest, back to back for a long time", tail, Needs::gpu, 35, true});
  cases.push_back({"lowest-beside", "latency lowest, beside a stream that saturates the bus",
                   beside_busy_stream, Needs::patience, 2, true});
  cases.push_back({"idle-streams", "a short frame's round trip beside 250 idle streams, and alone",
                   beside_idle_streams, Needs::patience, 3, true});
  return cases;
}

}  // namespace fftd::fftctl::bench
