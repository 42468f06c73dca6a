#pragma once

#include <malloc.h>
#include <sys/resource.h>

namespace fftd {

/// For a process that moves large ZeroMQ messages over many connections. Call it before any thread starts.
inline void tune_process_for_streaming() {
  // libzmq mallocs every message. With glibc's defaults, each burst of large ones brings page faults.
  // A program linked to tcmalloc is not affected.
  constexpr int kMebibyte = 1024 * 1024;
  mallopt(M_MMAP_THRESHOLD, 32 * kMebibyte);
  mallopt(M_TRIM_THRESHOLD, 1024 * kMebibyte);
  mallopt(M_TOP_PAD, 64 * kMebibyte);

  // The usual soft limit of 1,024 descriptors is below the default `max_connections`.
  rlimit descriptors{};
  getrlimit(RLIMIT_NOFILE, &descriptors);
  descriptors.rlim_cur = descriptors.rlim_max;
  setrlimit(RLIMIT_NOFILE, &descriptors);
}

}  // namespace fftd
