#pragma once

#include <systemd/sd-daemon.h>

#include <cinttypes>

#include "server/supervisor.hpp"

namespace fftd::server {

/// Speaks to a unit of `Type=notify`. Outside one, libsystemd sends nothing.
class SystemdSupervisor final : public Supervisor {
 public:
  SystemdSupervisor() { sd_watchdog_enabled(0, &watchdog_us_); }

  void on_ready() override { sd_notify(0, "READY=1"); }
  void on_stopping() override { sd_notify(0, "STOPPING=1"); }

  void on_reloading() override {
    const std::int64_t now_us = Clock::now().time_since_epoch() / std::chrono::microseconds(1);
    sd_notifyf(0, "RELOADING=1\nMONOTONIC_USEC=%" PRId64, now_us);
  }

  void on_alive(TimePoint now) override {
    if (watchdog_us_ == 0 || now < next_sign_of_life_) return;
    next_sign_of_life_ = now + std::chrono::microseconds(watchdog_us_ / 4);
    sd_notify(0, "WATCHDOG=1");
  }

 private:
  std::uint64_t watchdog_us_ = 0;
  TimePoint next_sign_of_life_;
};

}  // namespace fftd::server
