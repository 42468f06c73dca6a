// Headers that leave with every block are formatted directly; they hold no text that needs escaping.
#include <fmt/compile.h>
#include <fmt/format.h>

#include <cmath>
#include <nlohmann/json.hpp>

#include "protocol/wire.hpp"

namespace fftd::wire {
namespace {

using OrderedJson = nlohmann::ordered_json;

std::string dump(const OrderedJson& value) {
  return value.dump(-1, ' ', false, OrderedJson::error_handler_t::replace);
}

template <class Number>
void append_if_known(std::string& header, std::string_view key, const std::optional<Number>& value) {
  if (value) fmt::format_to(std::back_inserter(header), FMT_COMPILE(R"(,"{}":{})"), key, *value);
}

}  // namespace

std::string encode_request(const Request& request) {
  if (request.op == Op::open) {
    OrderedJson header{
        {"op", "open"}, {"stream", request.stream}, {"version", kVersion}, {"settings", request.settings}};
    if (!request.pipeline.empty()) header["pipeline"] = request.pipeline;
    if (request.layout != 0) header.update({{"layout", request.layout}, {"ring_bytes", request.ring_bytes}});
    return dump(header);
  }
  std::string header =
      fmt::format(R"({{"op":"{}","stream":"{}")", name_of(request.op.value_or(Op::ping)), request.stream);
  append_if_known(header, "sample_index", request.labels.sample_index);
  append_if_known(header, "time_ns", request.labels.time_ns);
  append_if_known(header, "center_frequency", request.labels.center_frequency);
  append_if_known(header, "sample_rate", request.labels.sample_rate);
  return header + '}';
}

std::string encode_settings(const Settings& settings) {
  OrderedJson object;
  for (const SettingDefinition& definition : setting_definitions()) {
    if (definition.name == "overlap") continue;
    std::visit(
        [&]<class Value>(const Value& value) {
          if constexpr (std::is_same_v<Value, Band>) {
            object[std::string(definition.name)] = {value.low, value.high};
          } else if constexpr (!std::is_same_v<Value, std::monostate>) {
            object[std::string(definition.name)] = value;
          }
        },
        definition.value(settings));
  }
  return dump(object);
}

std::string encode_opened(std::string_view stream, const Settings& settings, std::string_view backend,
                          std::uint64_t window_bytes, std::uint64_t max_block_bytes,
                          double noise_bandwidth_bins) {
  std::string header = fmt::format(
      R"({{"op":"opened","stream":"{}","settings":{},"backend":"{}","window_bytes":{},"max_block_bytes":{})",
      stream, encode_settings(settings), backend, window_bytes, max_block_bytes);
  // A window that sums to zero has none.
  if (std::isfinite(noise_bandwidth_bins)) {
    header += fmt::format(R"(,"noise_bandwidth_bins":{},"noise_bandwidth_hz":{})", noise_bandwidth_bins,
                          noise_bandwidth_bins * settings.sample_rate / settings.transform.size);
  }
  return header + '}';
}

std::string encode_ack(std::string_view stream, std::uint64_t bytes) {
  return fmt::format(FMT_COMPILE(R"({{"op":"ack","stream":"{}","bytes":{}}})"), stream, bytes);
}

std::string encode_result(std::string_view stream, const ResultInfo& info) {
  fmt::memory_buffer fixed;
  fmt::format_to(fmt::appender(fixed),
                 R"({{"op":"{}","stream":"{}","seq":{},"sample_index":{},"row_step":{},"sample_rate":{},)"
                 R"("output":"{}","db":{},"dtype":"{}","shape":[{},{},{}],"averaged":{},"nonfinite":{},)"
                 R"("clipped":{})",
                 info.bins > 0 ? "result" : "examined", stream, info.seq, info.sample_index, info.row_step,
                 info.sample_rate, name_of(info.output), info.db, name_of(info.dtype), info.rows,
                 info.channels, info.bins, info.averaged, info.nonfinite, info.clipped);
  if (info.axis) {
    fmt::format_to(fmt::appender(fixed), R"(,"frequency_start":{},"frequency_step":{},"frequency_roll":{})",
                   info.axis->start, info.axis->step, info.axis->roll);
  }
  std::string header = fmt::to_string(fixed);
  append_if_known(header, "time_ns", info.time_ns);
  header += R"(,"latency_ns":{"total":)" + std::to_string(info.latency_ns.total);
  append_if_known(header, "queue", info.latency_ns.queue);
  append_if_known(header, "h2d", info.latency_ns.h2d);
  append_if_known(header, "compute", info.latency_ns.compute);
  append_if_known(header, "d2h", info.latency_ns.d2h);
  return header += "}}";
}

std::string encode_events(std::string_view stream, const Events& events) {
  std::string header =
      fmt::format(R"({{"op":"events","stream":"{}","omitted":{},"events":[)", stream, events.omitted);
  for (const Event& event : events.events) {
    fmt::format_to(
        std::back_inserter(header),
        FMT_COMPILE(R"({}{{"sample_index":{},"channel":{},"frequency":{},"level_db":{},"snr_db":{})"),
        &event == events.events.data() ? "" : ",", event.sample_index, event.channel, event.frequency,
        static_cast<float>(event.level_db), static_cast<float>(event.snr_db));
    append_if_known(header, "time_ns", event.time_ns);
    header += '}';
  }
  return header += "]}";
}

std::string encode_gap(std::string_view stream, const Gap& gap) {
  return fmt::format(R"({{"op":"gap","stream":"{}","sample_index":{},"samples":{},"reason":"{}"}})", stream,
                     gap.sample_index, gap.samples, name_of(gap.reason));
}

std::string encode_closed(std::string_view stream, const Closed& closed) {
  const Totals& totals = closed.totals;
  OrderedJson header{{"op", "closed"},
                     {"stream", stream},
                     {"reason", name_of(closed.reason)},
                     {"samples_in", totals.samples_in},
                     {"samples_unused", totals.samples_unused},
                     {"samples_dropped", totals.samples_dropped},
                     {"rows_out", totals.rows_out},
                     {"samples_clipped", totals.samples_clipped}};
  if (totals.trailing_bytes > 0) header["trailing_bytes"] = totals.trailing_bytes;
  return dump(header);
}

std::string encode_error(std::string_view stream, std::string_view refused_op, const Error& error) {
  OrderedJson header{{"op", "error"}};
  if (!stream.empty()) header["stream"] = stream;
  header["code"] = name_of(error.code());
  header["refused"] = refused_op.empty() ? OrderedJson() : OrderedJson(refused_op);
  header["message"] = error.what();
  return dump(header);
}

std::string encode_pong(std::uint64_t epoch) {
  return fmt::format(R"({{"op":"pong","version":{},"epoch":{}}})", kVersion, epoch);
}

}  // namespace fftd::wire
