#include "server/bare_pipeline.hpp"

#include <spdlog/spdlog.h>

namespace fftd::server {

class BarePipeline::Sender final : public StreamListener {
 public:
  explicit Sender(BarePipeline& pipeline) : pipeline_(pipeline) {}

  void on_opened(const StreamResources&) override { pipeline_.opened_ = true; }
  void on_open_failed(const Error& error) override {
    pipeline_.stream_ = nullptr;
    pipeline_.open_failure_ = error;
  }
  void on_result(ResultInfo& info, TimePoint, RowLoan rows) override {
    pipeline_.send_rows(info, std::move(rows));
  }
  void on_gap(const Gap&) override {}
  void on_ack(std::uint64_t) override {}
  void on_failure(const Error&) override {}
  void on_closed(const Closed&) override { pipeline_.stream_ = nullptr; }
  [[nodiscard]] bool congested() const override { return false; }

 private:
  BarePipeline& pipeline_;
};

BarePipeline::BarePipeline(std::string name, const PipelineConfig& config, zmq::context_t& context,
                           EventLoop& loop, StreamHost& host, Statistics& statistics, const Limits& limits)
    : name_(std::move(name)),
      source_config_(config.source.value_or(BareSocketConfig{})),
      sink_config_(config.sink.value_or(BareSocketConfig{})),
      statistics_(statistics),
      source_(
          make_socket(context, source_config_.broadcast ? zmq::socket_type::sub : zmq::socket_type::pull)),
      readable_(loop.watch_socket(source_.handle())) {
  source_.set(zmq::sockopt::rcvhwm, 64);
  if (source_config_.broadcast) source_.set(zmq::sockopt::subscribe, source_config_.key);
  // A connecting socket that met this limit would never reconnect.
  if (source_config_.bind)
    source_.set(zmq::sockopt::maxmsgsize, static_cast<std::int64_t>(2 * limits.max_block_bytes));
  attach(source_, source_config_, "source");

  // A sink's queue has no limit of its own: its rows are on loan, so a slow peer holds up the stream.
  if (sink_config_.broadcast) {
    attach(pub_sink_.emplace(context, loop, 0).socket(), sink_config_, "sink");
  } else if (config.sink) {
    push_sink_ = make_socket(context, zmq::socket_type::push);
    push_sink_.set(zmq::sockopt::sndhwm, 0);
    push_sink_.set(zmq::sockopt::immediate, true);
    attach(push_sink_, sink_config_, "sink");
  }
  stream_ = &host.open_source(name_, std::make_unique<Sender>(*this));
}

void BarePipeline::attach(zmq::socket_t& socket, const BareSocketConfig& config,
                          std::string_view role) const {
  if (config.bind) {
    spdlog::info("listening: {}.{} {}", name_, role, bind_socket(socket, config.endpoint));
  } else {
    connect_socket(socket, config.endpoint);
  }
}

bool BarePipeline::is_ready() const {
  if (open_failure_) throw Error(*open_failure_);
  return opened_;
}

bool BarePipeline::turn(TimePoint) {
  const bool open = stream_ != nullptr && !stream_->close_reason();
  std::size_t count = 0;
  for (std::uint64_t bytes = 0; open && count < kMostMessagesPerTurn && bytes < kMostBytesPerTurn; ++count) {
    if (!held_ && !receive()) break;
    if (!held_) continue;
    const std::uint64_t waiting = stream_->unacknowledged_bytes();
    if (waiting > 0 && waiting + held_->bytes > stream_->window_bytes()) break;
    bytes += held_->bytes;
    try {
      stream_->push(std::move(*held_));
    } catch (const Error& error) {
      statistics_.reject(error, "the source of " + name_);
    }
    held_.reset();
  }
  readable_->enabled = open && !held_;
  return count > 0;
}

/// False if no message has come. One that is not for this pipeline leaves `held_` empty.
bool BarePipeline::receive() {
  if (!try_receive(source_, frames_)) return false;
  const std::string& key = source_config_.key;
  if (frames_.size() != (key.empty() ? 1 : 2)) {
    statistics_.reject({ErrorCode::bad_message,
                        fmt::format("the message has {} frames; expected {}, so check the key at both ends",
                                    frames_.size(), key.empty() ? "samples alone" : "a key and samples")},
                       "the source of " + name_);
  } else if (key.empty() || frames_.front().to_string_view() == key) {
    // SUB matches by prefix, so `ch1` is also sent `ch10`.
    const auto samples = std::make_shared<zmq::message_t>(std::move(frames_.back()));
    held_ = Block{samples->size(), samples->data<std::byte>(), samples, {}, Clock::now()};
  }
  return true;
}

void BarePipeline::send_rows(const ResultInfo& info, RowLoan rows) {
  bool sent = false;
  if (!pub_sink_) {
    sent = send_frame(push_sink_, lend_to_zmq(std::move(rows)), false);
  } else if (pub_sink_->has_listener(sink_config_.key)) {
    if (!sink_config_.key.empty()) send_frame(pub_sink_->socket(), zmq::message_t(sink_config_.key), true);
    sent = send_frame(pub_sink_->socket(), lend_to_zmq(std::move(rows)), false);
  }
  if (!sent) statistics_.pipelines[name_].counts.discarded_rows += info.rows;
}

}  // namespace fftd::server
