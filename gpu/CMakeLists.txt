fftd_add_backend(fftd_gpu
  cuda_handles.cpp
  device.cpp
  fft_plan.cpp
  gpu_backend.cpp
  gpu_plan.cpp
  gpu_stream_state.cpp
  stage_timer.cpp
  kernels/levels.cu
  kernels/rows.cu
  kernels/unpack.cu)
target_link_libraries(fftd_gpu PRIVATE CUDA::cuda_driver CUDA::cudart_static CUDA::cufft)
