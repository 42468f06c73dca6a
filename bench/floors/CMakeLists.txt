# A program of its own, so that fftctl runs where CUDA is absent.
add_executable(fftd-gpu-floors gpu_floors.cu)
target_link_libraries(fftd-gpu-floors PRIVATE CUDA::cufft)
set_target_properties(fftd-gpu-floors PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${FFTD_MODULE_DIR}
  INSTALL_RPATH "$ORIGIN;/usr/local/cuda/lib64")
install(TARGETS fftd-gpu-floors DESTINATION ${FFTD_MODULE_DIR} COMPONENT gpu)
