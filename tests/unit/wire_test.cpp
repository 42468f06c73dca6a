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

TEST(Replies, TheLargestCountIsExact) {
  const wire::Reply reply =
      wire::parse_reply(R"({"op": "ack", "stream": "s", "bytes": 18446744073709551615})");
  EXPECT_EQ(std::get<wire::Ack>(reply.body).bytes, UINT64_MAX);
}

}  // namespace
}  // namespace fftd::test
