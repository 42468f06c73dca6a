#pragma once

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
  void send_rows(const ResultInfo& info, RowLoan rows);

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
  /// Read, and waiting for room in the stream's window.
  std::optional<Block> held_;
};

}  // namespace fftd::server
