# A project of its own, so that building fftd never needs GNU Radio.
cmake_minimum_required(VERSION 3.22)
project(fftd_peers LANGUAGES CXX)

find_package(PkgConfig REQUIRED)
pkg_check_modules(GNURADIO REQUIRED IMPORTED_TARGET gnuradio-fft gnuradio-zeromq volk spdlog)

add_executable(gnuradio-peer gnuradio_peer.cpp)
target_compile_features(gnuradio-peer PRIVATE cxx_std_17)
target_link_libraries(gnuradio-peer PRIVATE PkgConfig::GNURADIO)
