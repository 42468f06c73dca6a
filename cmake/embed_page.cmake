# A script: writes OUTPUT, a C++ source that holds the text of each of FILES.
set(entries "")
foreach(path IN LISTS FILES)
  get_filename_component(name "${path}" NAME)
  file(READ "${path}" content)
  string(APPEND entries "{\"${name}\", R\"fftd_page(${content})fftd_page\"},\n")
endforeach()
file(WRITE "${OUTPUT}" "#include \"server/monitor/page_files.hpp\"
std::span<const fftd::server::PageFile> fftd::server::page_files() {
static constexpr PageFile kFiles[] = {\n${entries}};
return kFiles;
}\n")
