# A user's project, which scripts/check-packages builds against the installed client library.
cmake_minimum_required(VERSION 3.22)
project(consumer LANGUAGES CXX)

find_package(fftd 0.1 REQUIRED)
add_executable(consumer consumer.cpp)
target_link_libraries(consumer PRIVATE fftd::client)
