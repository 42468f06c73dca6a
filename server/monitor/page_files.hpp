#pragma once

#include <span>
#include <string_view>

namespace fftd::server {

struct PageFile {
  std::string_view name;
  std::string_view content;
};

/// The files of server/monitor/page, which cmake/embed_page.cmake builds in.
std::span<const PageFile> page_files();

}  // namespace fftd::server
