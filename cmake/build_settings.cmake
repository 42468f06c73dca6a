if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
# Assertions guard invariants whose breach would give wrong rows, so they stay in every build.
set(CMAKE_CXX_FLAGS_RELEASE -O2)
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)

# Programs find the back ends at ../lib/fftd, in the build folder and once installed.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(FFTD_MODULE_DIR lib/fftd)

set(FFTD_WARNINGS -Wall -Wextra -Wshadow -Wno-missing-field-initializers)
if(FFTD_WERROR)
  list(APPEND FFTD_WARNINGS -Werror)
endif()
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:${FFTD_WARNINGS}>")
include_directories(${PROJECT_SOURCE_DIR})
