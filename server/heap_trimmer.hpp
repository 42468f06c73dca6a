#pragma once

#include <gperftools/malloc_extension.h>

#include <chrono>
#include <cstddef>
#include <thread>

namespace fftd::server {

/// Gives the host back what a burst of messages or a long plan has freed, which tcmalloc would keep.
/// It has a thread of its own, so make it after the SignalListener.
class HeapTrimmer {
 public:
  HeapTrimmer() {
    // Threads' caches are not trimmed, and by default go on filling for many minutes.
    MallocExtension::instance()->SetNumericProperty("tcmalloc.max_total_thread_cache_bytes", 4 * kMebibyte);
  }

 private:
  static constexpr std::size_t kMebibyte = 1 << 20;
  static constexpr std::size_t kMostUnusedBytes = 32 * kMebibyte;
  static constexpr std::chrono::milliseconds kBetweenLooks{50};
  /// What a steady load needs again within a second stays, or each use would bring page faults.
  static constexpr int kLooksBeforeTrimming = 20;

  static void watch(const std::stop_token& stop) {
    MallocExtension& heap = *MallocExtension::instance();
    for (int looks = 0; !stop.stop_requested(); std::this_thread::sleep_for(kBetweenLooks)) {
      std::size_t unused = 0;
      heap.GetNumericProperty("tcmalloc.pageheap_free_bytes", &unused);
      looks = unused > kMostUnusedBytes ? looks + 1 : 0;
      if (looks >= kLooksBeforeTrimming) heap.ReleaseFreeMemory();
    }
  }

  std::jthread thread_{watch};
};

}  // namespace fftd::server
