pkg_check_modules(ARCHIVE REQUIRED IMPORTED_TARGET libarchive)
pkg_check_modules(CAIRO REQUIRED IMPORTED_TARGET cairo)
pkg_check_modules(CURL REQUIRED IMPORTED_TARGET libcurl)
pkg_check_modules(SNDFILE REQUIRED IMPORTED_TARGET sndfile)

add_executable(fftctl
  bench/bench.cpp
  bench/cases.cpp
  bench/child.cpp
  bench/load.cpp
  bench/onlooker.cpp
  bench/report.cpp
  bench/rig.cpp
  bench/socket_floors.cpp
  bench/socket_links.cpp
  bench/stream_links.cpp
  bench/targets.cpp
  bench/workload.cpp
  command_line.cpp
  connection.cpp
  demo/demo.cpp
  demo/scene.cpp
  demo/serve.cpp
  doctor/doctor.cpp
  doctor/remedies.cpp
  doctor/self_test.cpp
  file_report.cpp
  file_settings.cpp
  http_get.cpp
  interruption.cpp
  json_lines.cpp
  keygen.cpp
  main.cpp
  outputs/csv_writer.cpp
  outputs/event_log.cpp
  outputs/events_writer.cpp
  outputs/figure.cpp
  outputs/levels.cpp
  outputs/npy_writer.cpp
  outputs/output_file.cpp
  outputs/output_set.cpp
  outputs/panel.cpp
  outputs/peaks.cpp
  outputs/png_writer.cpp
  recordings/byte_source.cpp
  recordings/decoded_audio.cpp
  recordings/file_names.cpp
  recordings/npy.cpp
  recordings/recording.cpp
  recordings/riff.cpp
  recordings/sample_reader.cpp
  recordings/sigmf_archive.cpp
  recordings/sigmf_fields.cpp
  recordings/sigmf_metadata.cpp
  recordings/sigmf_pair.cpp
  recordings/wav.cpp
  send.cpp
  spectrum.cpp
  status.cpp
  terminal/live_view.cpp
  terminal/progress_bar.cpp
  terminal/style.cpp
  terminal/terminal.cpp
  terminal/text_plot.cpp
  terminal/units.cpp
  watch.cpp
)
set_source_files_properties(command_line.cpp PROPERTIES COMPILE_DEFINITIONS FFTD_VERSION="${PROJECT_VERSION}")
set_source_files_properties(bench/rig.cpp PROPERTIES COMPILE_DEFINITIONS FFTD_MODULE_DIR="${FFTD_MODULE_DIR}")
add_dependencies(fftctl fftd_backends)
target_link_libraries(fftctl PRIVATE
  fftd_client
  fftd_server
  CLI11::CLI11
  nlohmann_json::nlohmann_json
  PkgConfig::ARCHIVE
  PkgConfig::CAIRO
  PkgConfig::CURL
  PkgConfig::SNDFILE
  PkgConfig::ZMQ
  spdlog::spdlog
)
