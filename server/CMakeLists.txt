add_library(fftd_server STATIC
  bare_pipeline.cpp
  broadcaster.cpp
  connection_watch.cpp
  daemon.cpp
  embedded_daemon.cpp
  event_loop.cpp
  latency_histogram.cpp
  router_transport.cpp
  shm_session.cpp
  shm_transport.cpp
  statistics.cpp
  stream_host.cpp
  zmq_sockets.cpp
  monitor/http_server.cpp
  monitor/json_reports.cpp
  monitor/metrics_report.cpp
  monitor/monitor.cpp)
target_link_libraries(fftd_server
  PUBLIC fftd_config fftd_pipeline spdlog::spdlog
  PRIVATE fftd_protocol Boost::headers nlohmann_json::nlohmann_json PkgConfig::PROMETHEUS PkgConfig::ZMQ)

add_executable(fftd main.cpp)
target_link_libraries(fftd PRIVATE fftd_server CLI11::CLI11 PkgConfig::SYSTEMD)
target_compile_definitions(fftd PRIVATE FFTD_VERSION="${PROJECT_VERSION}")
add_dependencies(fftd fftd_cpu)
