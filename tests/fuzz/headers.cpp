// The input is a header, as the daemon reads it and as the client library does.
#include "protocol/wire.hpp"
#include "tests/fuzz/targets.hpp"

namespace fftd::fuzz {
namespace {

void check_open(const wire::Request& request) {
  Settings resolved;
  try {
    resolved = resolve_settings(request.settings);
  } catch (const BadSetting& error) {
    wire::parse_reply(wire::encode_error(request.stream, "open", {ErrorCode::bad_settings, error.what()}));
    return;
  }
  const wire::Reply reply = wire::parse_reply(wire::encode_opened(request.stream, resolved, "cpu", 1, 1, 1));
  const Settings again = resolve_settings(std::get<wire::Opened>(reply.body).settings);
  require(wire::encode_settings(again) == wire::encode_settings(resolved),
          "`open` accepts the settings of `opened`, and means the same by them");
}

void check_data(const wire::Request& request) {
  const wire::Request again = wire::parse_request(wire::encode_request(request));
  require(!again.flaw && again.labels.sample_index == request.labels.sample_index &&
              again.labels.time_ns == request.labels.time_ns &&
              again.labels.center_frequency == request.labels.center_frequency &&
              again.labels.sample_rate == request.labels.sample_rate,
          "labels cross the wire unchanged");
}

}  // namespace

void headers(std::string_view input) {
  const wire::Request request = wire::parse_request(input);
  if (request.flaw) {
    // This throws unless the refusal is a header that a client can read.
    wire::parse_reply(wire::encode_error(request.stream, request.op_name, *request.flaw));
  } else if (request.op == wire::Op::open) {
    check_open(request);
  } else if (request.op == wire::Op::data) {
    check_data(request);
  }
  try {
    wire::parse_reply(input);
  } catch (const Error& error) {
    require(error.code() == ErrorCode::bad_message || error.code() == ErrorCode::too_large,
            "a bad reply is named as one");
  }
}

}  // namespace fftd::fuzz
