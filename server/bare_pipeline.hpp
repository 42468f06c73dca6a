#pragma once

#include "server/source_decoder.hpp"
#include "server/stream_host.hpp"
#include "server/transport.hpp"

namespace fftd::server {

/// A pipeline's `source`, its one stream, and its `sink`: bare samples in, bare rows out.
class BarePipeline final : public Transport {
 public:
  BarePipeline(std::string name, const PipelineConfig& config, zmq::context_t& context, EventLoop& loop,
               StreamHost& host, Statistics& statistics, const Limits& limits);

  bool turn(TimePoint now) override;

  /// False until its stream is open. Throws what kept that from opening.
  [[nodiscard]] bool is_ready() const;

 private:
  class Sender;

  void attach(zmq::socket_t& socket, const BareSocketConfig& config, std::string_view role) const;
  bool receive();
  void push(Block block);
  void send_rows(const ResultInfo& info, RowLoan rows);
  bool try_to_send(std::string_view header, RowLoan rows);

  const std::string name_;
  const BareSocketConfig source_config_;
  const BareSocketConfig sink_config_;
  Statistics& statistics_;
  zmq::socket_t source_;
  std::shared_ptr<EventLoop::Watch> readable_;
  zmq::socket_t push_sink_;
  std::optional<Broadcaster> pub_sink_;

  Stream* stream_ = nullptr;
  bool opened_ = false;
  std::optional<Error> open_failure_;
  std::vector<zmq::message_t> frames_;
  SourceDecoder decoder_;
  /// Read, and waiting for room in the stream's window.
  std::deque<Block> held_;
  /// The sink's next offset. Discarded rows count too, so that a peer can see the hole.
  std::uint64_t items_out_ = 0;
  bool discarding_odd_rows_ = false;
};

}  // namespace fftd::server
