// Preloaded into the daemon, so that it starts the I/O and copy threads of a large host on a small one. With
// FFTD_TEST_SLOW_ACCEPT, a thread that has accepted a connection is held up each time it wakes another.
#include <sched.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdlib>

namespace {

constexpr int kCores = 16;
constexpr useconds_t kHoldUp = 20'000;

thread_local bool accepting = false;

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's names are reserved ones
#pragma GCC visibility push(default)

int sched_getaffinity(pid_t /*process*/, size_t bytes, cpu_set_t* cores) noexcept {
  CPU_ZERO_S(bytes, cores);
  for (int core = 0; core < kCores; ++core) CPU_SET_S(core, bytes, cores);
  return 0;
}

int accept4(int listener, sockaddr* peer, socklen_t* peer_bytes, int flags) {
  accepting = std::getenv("FFTD_TEST_SLOW_ACCEPT") != nullptr;
  return static_cast<int>(syscall(SYS_accept4, listener, peer, peer_bytes, flags));
}

ssize_t write(int descriptor, const void* data, size_t bytes) {
  const ssize_t written = syscall(SYS_write, descriptor, data, bytes);
  if (accepting) usleep(kHoldUp);
  return written;
}

int epoll_wait(int poller, epoll_event* events, int most, int milliseconds) {
  accepting = false;
  return epoll_pwait(poller, events, most, milliseconds, nullptr);
}

#pragma GCC visibility pop
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
