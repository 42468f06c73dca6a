#include "common/uncached_copy.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <vector>

namespace fftd {
namespace {

TEST(UncachedCopy, WritesItsBytesAndNoOthersAtAnyAlignment) {
  std::vector<std::byte> source(10000);
  for (std::size_t i = 0; i < source.size(); ++i) source[i] = static_cast<std::byte>(1 + i % 251);
  for (const std::size_t size : {0, 1, 4095, 4096, 4097, 4159, 9001}) {
    for (std::size_t offset = 0; offset < 130; ++offset) {
      const auto bytes = std::span(source).subspan(offset % 17, size);
      std::vector<std::byte> expected(source.size());
      std::vector<std::byte> copied(source.size());
      std::ranges::copy(bytes, &expected[offset]);
      copy_past_caches(bytes, &copied[offset]);
      ASSERT_TRUE(copied == expected) << size << " bytes at " << offset;
    }
  }
}

}  // namespace
}  // namespace fftd
