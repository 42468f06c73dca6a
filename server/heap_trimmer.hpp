#pragma once

#include <gperftools/malloc_extension.h>

#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <mutex>
#include <thread>

namespace fftd::server {

/// Gives the host back what a burst of messages or a long plan has freed, which tcmalloc would keep.
class HeapTrimmer {
 public:
  HeapTrimmer() {
    // Threads' caches are never trimmed, and would creep up to 32 MiB over many minutes.
    MallocExtension::instance()->SetNumericProperty("tcmalloc.max_total_thread_cache_bytes", 4 * kMebibyte);
  }

 private:
  static constexpr std::size_t kMebibyte = 1 << 20;

  static void trim() {
    // A steady load leaves less than this unused, and so meets no page faults.
    constexpr std::size_t kMostUnusedBytes = 32 * kMebibyte;
    MallocExtension& heap = *MallocExtension::instance();
    std::size_t unused = 0;
    heap.GetNumericProperty("tcmalloc.pageheap_free_bytes", &unused);
    if (unused > kMostUnusedBytes) heap.ReleaseFreeMemory();
  }

  static void trim_every_second(const std::stop_token& stop) {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any sleep;
    while (!sleep.wait_for(lock, stop, std::chrono::seconds(1), [&] { return stop.stop_requested(); }))
      trim();
  }

  std::jthread thread_{trim_every_second};
};

}  // namespace fftd::server
