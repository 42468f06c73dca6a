#include "server/bare_pipeline.hpp"

#include <spdlog/spdlog.h>

#include <algorithm>

namespace fftd::server {
namespace {

/// A bound source takes messages this large even if `max_block_bytes` is small, and splits them.
constexpr std::uint64_t kLeastMessageLimit = 16 * kMiB;

/// A header and its rows must be one frame, which takes a copy. The loan lasts until that has left, so that a
/// slow peer still holds up the stream.
zmq::message_t copy_behind(std::string_view header, RowLoan rows) {
  struct Copy {
    std::string bytes;
    RowLoan rows;
  };
  auto copy = std::make_unique<Copy>();
  std::string& bytes = copy->bytes;
  bytes.reserve(header.size() + rows.bytes.size());
  bytes.append(header).append(reinterpret_cast<const char*>(rows.bytes.data()), rows.bytes.size());
  copy->rows = std::move(rows);
  return {bytes.data(), bytes.size(), [](void*, void* sent) { delete static_cast<Copy*>(sent); },
          copy.release()};
}

}  // namespace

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
      readable_(loop.watch_socket(source_.handle())),
      decoder_(name_, source_config_, config.settings, limits.max_block_bytes) {
  source_.set(zmq::sockopt::rcvhwm, 64);
  if (source_config_.broadcast) source_.set(zmq::sockopt::subscribe, source_config_.key);
  // A connecting socket that met this limit would never reconnect.
  if (source_config_.bind) {
    const std::uint64_t most_bytes = std::max(2 * limits.max_block_bytes, kLeastMessageLimit);
    source_.set(zmq::sockopt::maxmsgsize, static_cast<std::int64_t>(most_bytes));
  }
  attach(source_, source_config_, "source");

  // A sink's queue has no limit of its own: its rows are on loan, so a slow peer holds up the stream.
  // `immediate` keeps it from queueing for a peer that has gone.
  if (sink_config_.broadcast) {
    pub_sink_.emplace(context, loop, 0).socket().set(zmq::sockopt::immediate, true);
    attach(pub_sink_->socket(), sink_config_, "sink");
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
    if (held_.empty() && !receive()) break;
    if (held_.empty()) continue;
    const std::uint64_t waiting = stream_->unacknowledged_bytes();
    if (waiting > 0 && waiting + held_.front().bytes > stream_->window_bytes()) break;
    bytes += held_.front().bytes;
    push(std::move(held_.front()));
    held_.pop_front();
  }
  readable_->enabled = open && held_.empty();
  return count > 0;
}

/// False if no message has come. One that is not for this pipeline leaves `held_` empty.
bool BarePipeline::receive() {
  if (!try_receive(source_, frames_)) return false;
  try {
    decoder_.decode(frames_, held_);
  } catch (const Error& error) {
    statistics_.reject(error, "the source of " + name_);
  }
  return true;
}

void BarePipeline::push(Block block) {
  try {
    block.data != nullptr ? stream_->push(std::move(block)) : stream_->refuse(block.bytes, block.loaded);
  } catch (const Error& error) {
    statistics_.reject(error, "the source of " + name_);
  }
}

void BarePipeline::send_rows(const ResultInfo& info, RowLoan rows) {
  if (rows.bytes.empty()) return;
  const std::uint64_t row_bytes = rows.bytes.size() / info.rows;
  const std::uint64_t item_bytes = sink_config_.item_bytes.value_or(row_bytes);
  // Part of an item would stop a GNU Radio source for good.
  const bool odd = row_bytes % item_bytes != 0;
  if (!std::exchange(discarding_odd_rows_, odd) && odd) {
    spdlog::warn("the sink of {} discards rows of {} bytes, since its item_bytes is {}", name_, row_bytes,
                 item_bytes);
  }
  const std::uint64_t offset = std::exchange(items_out_, items_out_ + rows.bytes.size() / item_bytes);
  const bool complex_input = stream_->settings().transform.format.complex;
  const std::string header = sink_config_.tags ? gnuradio::write_header(offset, info, complex_input) : "";
  if (odd || !try_to_send(header, std::move(rows))) {
    statistics_.pipelines[name_].counts.discarded_rows += info.rows;
  }
}

/// False if the sink has no peer.
bool BarePipeline::try_to_send(std::string_view header, RowLoan rows) {
  if (pub_sink_ && !pub_sink_->has_listener(sink_config_.key)) return false;
  zmq::socket_t& socket = pub_sink_ ? pub_sink_->socket() : push_sink_;
  if (!sink_config_.key.empty()) send_frame(socket, zmq::message_t(sink_config_.key), true);
  return send_frame(
      socket, header.empty() ? lend_to_zmq(std::move(rows)) : copy_behind(header, std::move(rows)), false);
}

}  // namespace fftd::server
