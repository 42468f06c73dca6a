// The JSON headers of the wire protocol, in both directions.
#pragma once

#include <string>
#include <variant>

#include "config/settings.hpp"
#include "fftd/messages.hpp"

namespace fftd::wire {

constexpr std::uint64_t kVersion = 1;
constexpr std::size_t kLargestHeader = 64 * kKiB;

enum class Op : std::uint8_t { open, data, close, ping };
constexpr Names<4> names_of(Op) { return {"open", "data", "close", "ping"}; }

/// What a client sends.
struct Request {
  /// Empty if the header names none that is known.
  std::optional<Op> op;
  /// As far as they could be read, for the `error` that refuses the request.
  std::string op_name;
  std::string stream;

  std::string pipeline;
  SettingValues settings;
  Labels labels;
  /// Shared memory only.
  std::uint64_t layout = 0;
  std::uint64_t ring_bytes = 0;

  /// Why the request must be refused.
  std::optional<Error> flaw;
};

Request parse_request(std::string_view header);
std::string encode_request(const Request& request);

struct Opened {
  SettingValues settings;
  std::string backend;
  std::uint64_t window_bytes = 0;
  std::uint64_t max_block_bytes = 0;
  std::optional<double> noise_bandwidth_bins;
};
struct Ack {
  std::uint64_t bytes = 0;
};
struct Refusal {
  Error error;
  std::string op;
};

/// What the daemon sends. The body is empty for `pong` and for ops that this version does not know.
struct Reply {
  std::string stream;
  std::variant<std::monostate, Opened, Ack, ResultInfo, Events, Gap, Closed, Refusal> body;
};

/// Throws `bad_message`.
Reply parse_reply(std::string_view header);

/// The resolved settings as a JSON object that `open` accepts again.
std::string encode_settings(const Settings& settings);

// `stream` must be a valid name, or for `error` empty.
std::string encode_opened(std::string_view stream, const Settings& settings, std::string_view backend,
                          std::uint64_t window_bytes, std::uint64_t max_block_bytes,
                          double noise_bandwidth_bins);
std::string encode_ack(std::string_view stream, std::uint64_t bytes);
/// Rows of no bins, which a stream of events alone has, go as `examined`, and no frame follows.
std::string encode_result(std::string_view stream, const ResultInfo& info);
std::string encode_events(std::string_view stream, const Events& events);
std::string encode_gap(std::string_view stream, const Gap& gap);
std::string encode_closed(std::string_view stream, const Closed& closed);
std::string encode_error(std::string_view stream, std::string_view refused_op, const Error& error);
std::string encode_pong(std::uint64_t epoch);

}  // namespace fftd::wire
