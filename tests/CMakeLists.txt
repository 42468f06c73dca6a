find_package(GTest REQUIRED)

add_library(fftd_test_support STATIC unit/received.cpp unit/reference.cpp unit/rig.cpp unit/scripted_backend.cpp)
target_link_libraries(fftd_test_support PUBLIC fftd_pipeline fftd_stages)
# The reference checks for NaN before it multiplies.
target_compile_options(fftd_test_support PRIVATE -fcx-limited-range)

add_library(fftd_emulated_card STATIC unit/card/emulated_card.cpp unit/card/emulated_resident.cpp)
target_include_directories(fftd_emulated_card PRIVATE unit/card)
target_link_libraries(fftd_emulated_card PRIVATE fftd_pipeline fftd_stages)
target_compile_options(fftd_emulated_card PRIVATE -O1 -Wno-unknown-pragmas)

add_executable(fftd_tests
  unit/accounting_test.cpp
  unit/backend_test.cpp
  unit/client/array_plan_test.cpp
  unit/client/client_test.cpp
  unit/client/forecast_test.cpp
  unit/client/reconnect_test.cpp
  unit/client/transport_test.cpp
  unit/engine_test.cpp
  unit/resident_test.cpp
  unit/spin_policy_test.cpp
  unit/uncached_copy_test.cpp
  unit/wire_test.cpp)
target_link_libraries(fftd_tests PRIVATE
  fftd_emulated_card fftd_test_support fftd_client fftd_server GTest::gtest_main PkgConfig::HIGHWAY)
# Optimising GoogleTest's macros takes longer than it saves.
target_compile_options(fftd_tests PRIVATE -O0)
add_dependencies(fftd_tests fftd)

add_test(NAME engine COMMAND fftd_tests --gtest_filter=-*/cpu*:*/gpu*)
add_test(NAME on_cpu COMMAND fftd_tests --gtest_filter=*/cpu*)
add_test(NAME on_gpu COMMAND fftd_tests --gtest_filter=*/gpu*)
set_tests_properties(on_gpu PROPERTIES SKIP_REGULAR_EXPRESSION "no GPU: ")

add_library(faulty_gpu MODULE files/faulty_gpu.cpp)
add_library(many_cores MODULE daemon/many_cores.cpp)
add_library(stalls MODULE daemon/stalls.cpp)
add_library(bad_disk MODULE recording/bad_disk.cpp)
add_library(card_without_kernels MODULE daemon/card_without_kernels.cpp)
target_link_libraries(card_without_kernels PRIVATE fftd_backend)

fftd_add_step_library(probe "${FFTD_WITH_CUDA}" steps/probe.cpp)
fftd_add_step_library(tilt "${FFTD_WITH_CUDA}" steps/tilt.cpp)
fftd_add_step_library(beams "${FFTD_WITH_CUDA}" ${PROJECT_SOURCE_DIR}/examples/steps/beams/beams.cpp)
foreach(variant cpu_alone gpu_alone later_version forgetful crashing)
  fftd_add_step_library(${variant} OFF steps/odd_step.cpp)
  target_compile_definitions(${variant} PRIVATE VARIANT="${variant}")
endforeach()

add_executable(card_client card/card_client.cpp)
target_link_libraries(card_client PRIVATE fftd::client ${CMAKE_DL_LIBS})

if(TARGET fftd_gpu)
  target_link_libraries(beams PRIVATE CUDA::cublas)
  add_library(gpu_faults MODULE daemon/gpu_faults.cpp)
  target_link_libraries(gpu_faults PRIVATE CUDA::cuda_driver CUDA::cufft ${CMAKE_DL_LIBS})
  target_link_options(gpu_faults PRIVATE LINKER:--no-as-needed)
  add_library(old_driver MODULE daemon/old_driver.cpp)
  add_library(stand_in_driver SHARED card/stand_in_driver.cpp)
  target_link_libraries(stand_in_driver PRIVATE CUDA::toolkit)
  add_library(stand_in_card MODULE card/stand_in_card.cpp ../gpu/card_rings.cpp ../gpu/cuda_handles.cpp)
  target_link_libraries(stand_in_card PRIVATE fftd_backend stand_in_driver CUDA::cudart_static spdlog::spdlog)
endif()

add_subdirectory(fuzz)
