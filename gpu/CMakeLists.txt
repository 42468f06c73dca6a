# The stages' kernels are added by stages/CMakeLists.txt.
fftd_add_backend(fftd_gpu
  batch_ends.cu
  card_rings.cpp
  cuda_handles.cpp
  device.cpp
  gpu_backend.cpp
  gpu_plan.cpp
  gpu_stream_state.cpp
  graph.cpp
  lane_runner.cpp
  stage_timer.cpp
  workshop.cpp)
target_link_libraries(fftd_gpu PRIVATE CUDA::cuda_driver CUDA::cudart_static CUDA::cufft)
