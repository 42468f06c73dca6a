#pragma once

#include <cufft.h>

#include "gpu/device.hpp"
#include "gpu/kernels/kernels.hpp"

namespace fftd::gpu {

/// cuFFT's plan for a fixed count of frames. It is made, used and destroyed under `Device::setting_up`.
class FftPlan {
 public:
  FftPlan(Device& device, const Transform& transform, std::uint32_t frames);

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
  DeviceMemory work_area_;
  Handle handle_;
};

}  // namespace fftd::gpu
