cmake_minimum_required(VERSION 3.22)
project(fftd VERSION 0.1.0 DESCRIPTION "A GPU as a streaming FFT service" LANGUAGES CXX)

option(FFTD_GPU "Build the GPU back end where the CUDA Toolkit is found" ON)
option(FFTD_TESTS "Build the tests" ON)
option(FFTD_WERROR "Treat warnings as errors" OFF)

include(cmake/build_settings.cmake)
include(cmake/dependencies.cmake)
include(cmake/unity.cmake)

add_subdirectory(config)
add_subdirectory(common)
add_subdirectory(protocol)
add_subdirectory(pipeline)
add_subdirectory(cpu)
add_subdirectory(server)
add_subdirectory(clients/cpp)
add_subdirectory(clients/fftctl)

include(cmake/packaging.cmake)

if(FFTD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
