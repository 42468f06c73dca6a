// Sends the 64K ci24_le samples on standard input to a daemon, and writes the rows to standard output.
#include <fftd/client.hpp>
#include <iostream>
#include <iterator>
#include <string>

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  const std::string samples(std::istreambuf_iterator<char>(std::cin), {});
  const auto print = [](const fftd::Result& result) {
    const auto bytes = result.values<char>();
    std::cout.write(bytes.data(), std::ssize(bytes));
  };

  fftd::Client client(argv[1]);
  fftd::Stream stream = client.open({.settings = {{"format", "ci24_le"}}}, {.on_result = print});
  stream.write(std::as_bytes(std::span(samples)));
  stream.close();
}
