// Replies that no sound daemon sends, as the client library reads them.
#include "protocol/wire.hpp"

#include <fmt/core.h>
#include <gtest/gtest.h>

namespace fftd::test {
namespace {

TEST(Replies, ACountThatDoesNotFitIsRefusedByName) {
  for (const char* count : {"4e126", "18446744073709551616", "-1", "0.5", "true"}) {
    try {
      wire::parse_reply(fmt::format(R"({{"op": "ack", "stream": "s", "bytes": {}}})", count));
      ADD_FAILURE() << count << " was accepted";
    } catch (const Error& error) {
      EXPECT_EQ(error.code(), ErrorCode::bad_message);
      EXPECT_TRUE(std::string_view(error.what()).starts_with("bytes is ")) << error.what();
    }
  }
}

TEST(Replies, ACountOf32BitsDoesNotWrap) {
  const auto with_channel = [](std::uint64_t channel) {
    return fmt::format(R"({{"op": "events", "stream": "s", "omitted": 0, "events": [
        {{"sample_index": 0, "channel": {}, "frequency": 0, "level_db": 0, "snr_db": 0}}]}})",
                       channel);
  };
  EXPECT_EQ(std::get<Events>(wire::parse_reply(with_channel(UINT32_MAX)).body).events.at(0).channel,
            UINT32_MAX);
  EXPECT_THROW(wire::parse_reply(with_channel(std::uint64_t{UINT32_MAX} + 1)), Error);
}

TEST(Replies, TheLargestCountIsExact) {
  const wire::Reply reply =
      wire::parse_reply(R"({"op": "ack", "stream": "s", "bytes": 18446744073709551615})");
  EXPECT_EQ(std::get<wire::Ack>(reply.body).bytes, UINT64_MAX);
}

}  // namespace
}  // namespace fftd::test
