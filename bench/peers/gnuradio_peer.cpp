// The benchmark's job as a GNU Radio flowgraph: ZMQ PULL source, 64K FFT, ZMQ PUSH sink.
#include <gnuradio/fft/fft_v.h>
#include <gnuradio/top_block.h>
#include <gnuradio/zeromq/pull_source.h>
#include <gnuradio/zeromq/push_sink.h>

#include <iostream>
#include <string>

int main(int argc, char** argv) {
  if (argc != 2) {
    std::cerr << "usage: gnuradio-peer SOURCE_ENDPOINT\n";
    return 2;
  }
  constexpr int kSize = 65536;
  std::string free_port = "tcp://127.0.0.1:*";
  const auto source = gr::zeromq::pull_source::make(sizeof(gr_complex), kSize, argv[1]);
  const auto transform = gr::fft::fft_v<gr_complex, true>::make(kSize, {});
  const auto sink = gr::zeromq::push_sink::make(sizeof(gr_complex), kSize, free_port.data());

  const auto flowgraph = gr::make_top_block("peer");
  flowgraph->connect(source, 0, transform, 0);
  flowgraph->connect(transform, 0, sink, 0);
  const std::string sink_endpoint = sink->last_endpoint();
  flowgraph->start();
  std::cout << "listening: peer.sink " << sink_endpoint.c_str() << "\nready\n" << std::flush;
  flowgraph->wait();
}
