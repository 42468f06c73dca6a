#pragma once

#include <cufft.h>

#include "gpu/device.hpp"
#include "gpu/kernels/kernels.hpp"

namespace fftd::gpu {

/// cuFFT's plan for a fixed count of frames. It is made, used and destroyed under `Device::setting_up`.
class FftPlan {
 public:
  /// Throws `too_large` if its work area could never fit beside `other_bytes`.
  FftPlan(Device& device, const Transform& transform, std::uint32_t frames, std::uint64_t other_bytes);

  [[nodiscard]] std::size_t work_bytes() const { return work_bytes_; }

  /// From the plan's frames to its spectra.
  void execute(const Launch& launch) const;

 private:
  struct Handle {
    Handle();
    Handle(const Handle&) = delete;
    Handle& operator=(const Handle&) = delete;
    ~Handle() { Destroyer<cufftDestroy>()(value); }

    cufftHandle value = 0;
  };

  /// cuFFT allocates its tables by itself, so this is an estimate.
  MemoryBudget::Share tables_;
  std::size_t work_bytes_ = 0;
  DeviceMemory work_area_;
  Handle handle_;
};

}  // namespace fftd::gpu
