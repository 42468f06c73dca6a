add_executable(fftctl
  command_line.cpp
  interruption.cpp
  main.cpp
  terminal/progress_bar.cpp
  terminal/terminal.cpp
  terminal/text_plot.cpp
  terminal/units.cpp
)
set_source_files_properties(command_line.cpp PROPERTIES COMPILE_DEFINITIONS FFTD_VERSION="${PROJECT_VERSION}")
target_link_libraries(fftctl PRIVATE
  fftd_settings
  CLI11::CLI11
)
