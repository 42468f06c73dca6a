#include "common/uncached_copy.hpp"

#include <cstdint>
#include <cstring>

#ifdef __x86_64__
#include <emmintrin.h>
#endif

namespace fftd {

void copy_past_caches(std::span<const std::byte> bytes, std::byte* target) {
  std::size_t copied = 0;
#ifdef __x86_64__
  // glibc has such stores too, but keeps them for copies of many megabytes.
  constexpr std::size_t kCacheLine = 64;
  constexpr std::size_t kLeastWorthAFence = 4096;
  if (bytes.size() >= kLeastWorthAFence) {
    copied = -reinterpret_cast<std::uintptr_t>(target) % kCacheLine;
    std::memcpy(target, bytes.data(), copied);
    for (; copied + kCacheLine <= bytes.size(); copied += kCacheLine) {
      const auto* from = reinterpret_cast<const __m128i*>(&bytes[copied]);
      auto* to = reinterpret_cast<__m128i*>(target + copied);
#pragma GCC unroll 4
      for (std::size_t i = 0; i < kCacheLine / sizeof *to; ++i)
        _mm_stream_si128(to + i, _mm_loadu_si128(from + i));
    }
    // Otherwise the store that announces the copy could be seen before these.
    _mm_sfence();
  }
#endif
  std::memcpy(target + copied, bytes.data() + copied, bytes.size() - copied);
}

}  // namespace fftd
