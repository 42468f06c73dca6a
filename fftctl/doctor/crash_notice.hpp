#pragma once

#include <unistd.h>

#include <array>
#include <csignal>
#include <string>
#include <tuple>

namespace fftd::fftctl {

/// While one lives, a crash first writes its text to standard error. There may be one at a time.
class CrashNotice {
 public:
  explicit CrashNotice(std::string notice) {
    text = std::move(notice);
    struct sigaction action{};
    action.sa_handler = write_and_crash;
    action.sa_flags = SA_RESETHAND;
    for (std::size_t index = 0; index < kSignals.size(); ++index)
      sigaction(kSignals.at(index), &action, &before_.at(index));
  }
  CrashNotice(const CrashNotice&) = delete;
  CrashNotice& operator=(const CrashNotice&) = delete;
  ~CrashNotice() {
    for (std::size_t index = 0; index < kSignals.size(); ++index)
      sigaction(kSignals.at(index), &before_.at(index), nullptr);
  }

 private:
  static constexpr std::array kSignals{SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT};

  static void write_and_crash(int signal) {
    std::ignore = write(STDERR_FILENO, text.data(), text.size());
    std::ignore = raise(signal);
  }

  static inline std::string text;
  std::array<struct sigaction, kSignals.size()> before_{};
};

}  // namespace fftd::fftctl
