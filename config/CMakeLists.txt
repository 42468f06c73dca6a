add_library(fftd_settings STATIC band.cpp sample_format.cpp scalars.cpp settings.cpp)
target_link_libraries(fftd_settings PUBLIC fftd_messages fmt::fmt)

add_library(fftd_config STATIC config_reader.cpp config_writer.cpp endpoint.cpp yaml_mapping.cpp)
target_link_libraries(fftd_config PUBLIC fftd_settings PRIVATE PkgConfig::YAML)
