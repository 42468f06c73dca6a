#include <nlohmann/json.hpp>

#include "protocol/wire.hpp"
#include "server/monitor/reports.hpp"

namespace fftd::server {
namespace {

using Json = nlohmann::ordered_json;

double microseconds(std::int64_t nanoseconds) { return static_cast<double>(nanoseconds) / 1e3; }

Json percentiles_of(const LatencyCounts& counts) {
  return {{"count", counts.count()},
          {"p50_us", microseconds(counts.quantile(0.5))},
          {"p99_us", microseconds(counts.quantile(0.99))},
          {"p999_us", microseconds(counts.quantile(0.999))},
          {"max_us", microseconds(counts.max())}};
}

Json batch_of(const TimedBatch& batch, std::string_view backend, TimePoint origin) {
  Json entry{{"backend", backend}, {"slot", batch.slot}, {"frames", batch.frames}};
  const auto add = [&](const char* stage, const std::optional<Interval>& interval) {
    if (!interval) return;
    entry[stage] = {{"begin_us", microseconds(nanoseconds_between(origin, interval->begin))},
                    {"end_us", microseconds(nanoseconds_between(origin, interval->end))}};
  };
  add("h2d", batch.times.h2d);
  add("compute", batch.times.compute);
  add("d2h", batch.times.d2h);
  return entry;
}

std::string as_body(const Json& report) { return report.dump() + "\n"; }

}  // namespace

std::string latency_report(const Snapshot& snapshot) {
  Json pipelines = Json::object();
  for (const auto& [name, pipeline] : snapshot.pipelines) {
    for (std::size_t stage = 0; stage < kStageNames.size(); ++stage) {
      const LatencyCounts& counts = pipeline.last_minute.at(stage);
      if (counts.count() > 0) pipelines[name][std::string(kStageNames.at(stage))] = percentiles_of(counts);
    }
  }
  return as_body({{"pipelines", pipelines}});
}

std::string streams_report(const Snapshot& snapshot) {
  Json streams = Json::array();
  for (const StreamSnapshot& stream : snapshot.streams) {
    streams.push_back({{"stream", stream.name},
                       {"pipeline", stream.pipeline},
                       {"transport", stream.transport},
                       {"backend", stream.backend},
                       {"settings", Json::parse(wire::encode_settings(stream.settings))},
                       {"samples_in", stream.totals.samples_in},
                       {"samples_unused", stream.totals.samples_unused},
                       {"samples_dropped", stream.totals.samples_dropped},
                       {"samples_clipped", stream.totals.samples_clipped},
                       {"rows_out", stream.totals.rows_out},
                       {"events", stream.events},
                       {"unacknowledged_bytes", stream.unacknowledged_bytes},
                       {"nonfinite_frames", stream.nonfinite_frames},
                       {"missed_deadlines", stream.missed_deadlines}});
  }
  return as_body({{"streams", streams}});
}

std::string timeline_report(const Snapshot& snapshot) {
  Json batches = Json::array();
  for (const BackendSnapshot& backend : snapshot.backends) {
    for (const TimedBatch& batch : backend.timeline)
      batches.push_back(batch_of(batch, backend.name, snapshot.taken));
  }
  return as_body({{"batches", batches}});
}

std::string engine_report(const Snapshot& snapshot) {
  Json report{{"backends", Json::object()}};
  for (const BackendSnapshot& backend : snapshot.backends)
    report["backends"][std::string(backend.name)] = backend.description;
  if (snapshot.crossover_samples > 0) report["crossover_samples"] = snapshot.crossover_samples;
  for (const MemorySnapshot& memory : snapshot.memory) {
    report["memory"][std::string(memory.kind)] = {{"used_bytes", memory.used_bytes},
                                                  {"limit_bytes", memory.limit_bytes}};
  }
  report["connections"] = snapshot.connections;
  return as_body(report);
}

}  // namespace fftd::server
