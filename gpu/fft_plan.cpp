#include "gpu/fft_plan.hpp"

#include <cufftXt.h>

namespace fftd::gpu {

FftPlan::Handle::Handle() { check(cufftCreate(&value), "start cuFFT"); }

FftPlan::FftPlan(Device& device, const Transform& transform, std::uint32_t frames, std::uint64_t other_bytes)
    : tables_(device.budget().reserve(std::uint64_t{transform.size} * 2 * transform.real_bytes())) {
  constexpr std::string_view kAction = "plan the transform";
  const bool single = transform.precision == Precision::float32;
  const cudaDataType real = single ? CUDA_R_32F : CUDA_R_64F;
  const cudaDataType complex = single ? CUDA_C_32F : CUDA_C_64F;
  long long size = transform.size;
  check(cufftSetAutoAllocation(handle_.value, 0), kAction);
  check(cufftXtMakePlanMany(handle_.value, 1, &size, nullptr, 1, size,
                            transforms_as_complex(transform) ? complex : real, nullptr, 1,
                            transformed_bins(transform), complex,
                            static_cast<long long>(frames) * transform.channels, &work_bytes_, complex),
        kAction);
  device.budget().require_possible(other_bytes + work_bytes_);
  work_area_ = device.scratch("cuFFT", work_bytes_);
  if (work_area_) check(cufftSetWorkArea(handle_.value, work_area_.get()), kAction);
}

void FftPlan::execute(const Launch& launch) const {
  constexpr std::string_view kAction = "run the transform";
  check(cufftSetStream(handle_.value, launch.cuda_stream), kAction);
  check(cufftXtExec(handle_.value, launch.memory.frames, launch.memory.spectra,
                    launch.transform.direction == Direction::forward ? CUFFT_FORWARD : CUFFT_INVERSE),
        kAction);
}

}  // namespace fftd::gpu
