find_package(GTest REQUIRED)

add_executable(fftd_tests
  unit/backend_test.cpp
  unit/received.cpp
  unit/reference.cpp
  unit/rig.cpp)
target_link_libraries(fftd_tests PRIVATE fftd_pipeline GTest::gtest_main)
add_dependencies(fftd_tests fftd_cpu)
if(TARGET fftd_gpu)
  add_dependencies(fftd_tests fftd_gpu)
endif()
# Optimising GoogleTest's macros takes longer than it saves. The reference checks for NaN before it multiplies.
file(GLOB test_cases CONFIGURE_DEPENDS unit/*_test.cpp)
set_source_files_properties(${test_cases} PROPERTIES COMPILE_OPTIONS -O0)
set_source_files_properties(unit/reference.cpp PROPERTIES COMPILE_OPTIONS -fcx-limited-range)

add_test(NAME unit COMMAND fftd_tests --gtest_filter=-Spectra.*)
add_test(NAME spectra_on_cpu COMMAND fftd_tests --gtest_filter=Spectra.*/cpu)
add_test(NAME spectra_on_gpu COMMAND fftd_tests --gtest_filter=Spectra.*/gpu)
set_tests_properties(spectra_on_gpu PROPERTIES SKIP_REGULAR_EXPRESSION "no GPU: ")
