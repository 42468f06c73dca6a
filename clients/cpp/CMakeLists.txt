add_library(fftd_client SHARED
  array_plan.cpp
  card_rings.cpp
  client.cpp
  connection.cpp
  copying.cpp
  handshake.cpp
  ledger.cpp
  link.cpp
  loans.cpp
  rings.cpp
  shared_buffer.cpp
  shm_link.cpp
  shm_stream.cpp
  subscriber.cpp
  zmq_link.cpp
  zmq_stream.cpp
  zmq_support.cpp)
add_library(fftd::client ALIAS fftd_client)
target_include_directories(fftd_client PUBLIC
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/common/include>)
target_compile_features(fftd_client PUBLIC cxx_std_20)
target_link_libraries(fftd_client PRIVATE fftd_common fftd_keys fftd_protocol PkgConfig::ZMQ ${CMAKE_DL_LIBS})
# After a sleep, each page of code that a round trip touches adds to its time. So `[[gnu::hot]]` keeps the
# functions on that path together, and calls take no detour through the PLT.
target_compile_options(fftd_client PRIVATE -fno-plt)
target_link_options(fftd_client PRIVATE LINKER:-Bsymbolic-functions)
# Its copying threads last as long as the process, so their code must too.
target_link_options(fftd_client PRIVATE LINKER:-z,nodelete)
set_target_properties(fftd_client PROPERTIES
  # The soname goes up whenever the layout of a public struct changes.
  SOVERSION 1
  VERSION 1.${PROJECT_VERSION}
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

if(FFTD_TESTS)
  add_executable(find_tone examples/find_tone.cpp)
  target_link_libraries(find_tone PRIVATE fftd::client)
  set_target_properties(find_tone PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/examples)
endif()
