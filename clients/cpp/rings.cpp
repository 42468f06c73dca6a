#include "clients/cpp/rings.hpp"

#include <poll.h>

#include <algorithm>
#include <cstring>

#include "clients/cpp/link.hpp"
#include "protocol/unix_socket.hpp"

namespace fftd::client {
namespace {

constexpr std::size_t kFilesBeforeRows = 2;

wire::OpenMessage open_with_layout(wire::Request& request) {
  request.layout = shm::kLayoutVersion;
  return checked_open(request);
}

/// Adds what a forecast could not know.
[[gnu::hot]] void complete(ResultInfo& info, const FrameReport& report, TimePoint loaded) {
  info.clipped = report.clipped;
  info.nonfinite = report.is_spoiled ? 1 : 0;
  info.averaged = 1 - info.nonfinite;
  const std::int64_t queue = info.latency_ns.queue.value_or(0);
  info.latency_ns.total = std::max(nanoseconds_between(loaded, Clock::now()), queue);
  info.latency_ns.compute = std::min<std::int64_t>(report.nanoseconds, info.latency_ns.total - queue);
}

}  // namespace

/// Gives a result's rows back when its last owner goes, unless `rings` is null.
struct Rings::Release {
  void operator()(const void*) const {
    if (rings) rings->give_back(product, end);
  }

  std::shared_ptr<Rings> rings;
  std::size_t product;
  std::uint64_t end;
};

Rings::Memory::Memory(std::span<const Descriptor> files, const wire::CardTerms& terms)
    : control_mapping(files[0]),
      control(*reinterpret_cast<shm::Control*>(control_mapping.bytes().data())),
      samples(files[1]) {
  const std::span row_files = files.subspan(kFilesBeforeRows);
  if (terms.card.empty()) {
    rows = std::vector<MirroredRing>(row_files.begin(), row_files.end());
  } else {
    card_rows.emplace(terms, row_files);
  }
}

Rings::Rings(Descriptor socket, wire::Request request, const wire::Pong& welcome)
    : socket_(std::make_shared<Descriptor>(std::move(socket))),
      open_(open_with_layout(request)),
      resumable_(request.resumable),
      countersign_(welcome.countersign),
      loans_(request.stream) {
  if (countersign_.empty()) {
    send_open();
  } else {
    send_packet(*socket_, welcome.ticket);
  }
}

/// The frames of long arrays go end to end in a memory file.
void Rings::send_open() {
  if (open_.frames.empty()) {
    send_packet(*socket_, open_.header);
    return;
  }
  std::uint64_t bytes = 0;
  for (const std::string& frame : open_.frames) bytes += frame.size();
  const Descriptor file = make_sealed_file(bytes);
  const Mapping mapping(file);
  std::byte* end = mapping.bytes().data();
  for (const std::string& frame : open_.frames) {
    std::memcpy(end, frame.data(), frame.size());
    end += frame.size();
  }
  send_packet(*socket_, open_.header, std::array{file.get()});
}

std::optional<Message> Rings::read_answer() {
  const Packet packet = receive_packet(*socket_, wire::kLargestReply);
  if (packet.status == Packet::Status::closed) hang_up();
  if (packet.status != Packet::Status::received) return std::nullopt;
  // The answer to a ping says nothing, but shows that the daemon is there while it plans.
  if (packet.text == shm::kWake && countersign_.empty()) return Message{};
  if (!countersign_.empty()) {
    // On another host than the daemon's, anyone could have taken the socket's name.
    packet.text == std::exchange(countersign_, {}) ? send_open() : hang_up();
    return std::nullopt;
  }
  Message answer{wire::parse_reply(packet.text)};
  const auto* opened = std::get_if<wire::Opened>(&answer.reply.body);
  if (opened == nullptr) return answer;
  products_ = product_names(info_of(*opened));
  if (packet.descriptors.size() != kFilesBeforeRows + products_.size()) {
    const Error error(ErrorCode::overloaded,
                      "the daemon's rings did not arrive; is this process out of descriptors?");
    return Message{{.body = wire::Refusal{error, "open"}}};
  }
  try {
    memory_ = std::make_unique<Memory>(packet.descriptors, opened->on_card);
  } catch (const Error& error) {
    return Message{{.body = wire::Refusal{error, "open"}}};
  }
  credit_bytes_ = opened->window_bytes;
  has_resident_ = opened->settings.contains("latency") && opened->settings.at("latency") == "lowest";
  reader_ = opened->backend == "gpu" ? Reader::card : Reader::worker;
  return answer;
}

[[gnu::hot]] std::uint64_t Rings::progress() const {
  const shm::Control& control = memory_->control;
  return control.sample_bytes_read + control.blocks_settled + control.commands_read;
}

[[gnu::hot]] wire::Ack Rings::ack() const {
  return {memory_->control.sample_bytes_read, memory_->control.blocks_settled};
}

bool Rings::has_news() const {
  return memory_ && (closed_ || notices_read_ < memory_->control.notices_written ||
                     progress() != acknowledged_progress_);
}

[[gnu::hot]] std::optional<Message> Rings::receive() {
  if (!memory_) return socket_ ? read_answer() : std::nullopt;
  if (closed_) return std::exchange(closed_, std::nullopt);
  if (socket_ && memory_->card_rows && memory_->card_rows->give_back(memory_->control)) wake_daemon();
  // The daemon writes the notices about a block before it counts the block, so the counts are read first.
  const std::uint64_t progress_now = progress();
  const wire::Ack counts = ack();
  while (notices_read_ < memory_->control.notices_written) {
    if (std::optional<Message> message = read_notice()) return message;
  }
  if (std::optional<Message> message = read_forecast()) return message;
  if (std::exchange(acknowledged_progress_, progress_now) == progress_now) return std::nullopt;
  return Message{{.body = counts}};
}

std::optional<Message> Rings::read_notice() {
  const shm::Notice notice = memory_->control.notices.at(notices_read_ % shm::kNotices);
  memory_->control.notices_read = ++notices_read_;
  wake_daemon();
  if (notice.kind == shm::Notice::Kind::result) {
    if (std::exchange(has_taken_forecast_, false)) return std::nullopt;
    return result_of(notice.result);
  }
  text_.append(notice.text.data(), notice.text_bytes);
  if (notice.kind == shm::Notice::Kind::text_goes_on) return std::nullopt;

  wire::Reply reply = wire::parse_reply(std::exchange(text_, {}));
  if (const auto* result = std::get_if<ResultInfo>(&reply.body)) {
    const std::size_t product = std::ranges::find(products_, result->product) - products_.begin();
    const std::uint64_t position = reply.position;
    return with_rows(std::move(reply), product, position);
  }
  const auto* refusal = std::get_if<wire::Refusal>(&reply.body);
  if (std::holds_alternative<wire::Lent>(reply.body) || (refusal != nullptr && refusal->op == "lend")) {
    loans_.take_answer(refusal == nullptr);
    return Message{};
  }
  if (!std::holds_alternative<Closed>(reply.body)) return Message{std::move(reply)};
  // As over ZeroMQ, the last ack comes before `closed`.
  hang_up();
  closed_ = {std::move(reply)};
  return Message{{.body = ack()}};
}

[[gnu::hot]] bool Rings::has_forecast() const {
  return has_resident_ && !has_taken_forecast_ && memory_->control.forecast.stamp == notices_read_ + 1;
}

/// Builds the message at every poll, and discards it until the report has come. After a sleep, that brings
/// this code into the CPU's caches while the resident works, which saves 5 µs.
[[gnu::hot]] std::optional<Message> Rings::read_forecast() {
  if (!has_forecast()) return std::nullopt;
  shm::Control& control = memory_->control;
  const std::uint64_t frame = control.forecast.frame;
  const shm::PackedResult forecast = control.forecast.result;
  const TimePoint loaded{std::chrono::nanoseconds(control.forecast.loaded_ns)};
  // As under a sequence lock, what was read counts only if the stamp has not changed.
  std::atomic_thread_fence(std::memory_order_acquire);
  if (!has_forecast()) return std::nullopt;

  std::optional<Message> message = result_of(forecast);
  const auto report =
      FrameReport::unpack(std::atomic_ref(control.doorbell.reports[frame % kResidentReports]).load());
  complete(std::get<ResultInfo>(message->reply.body), report, loaded);
  has_taken_forecast_ = report.tag == FrameReport::tag_of(frame) && has_forecast();
  if (!has_taken_forecast_) {
    // The rows were not handed over, so they must not be given back.
    if (auto* release = std::get_deleter<Release>(message->owner)) release->rings.reset();
    message.reset();
  }
  return message;
}

[[gnu::hot]] Message Rings::result_of(const shm::PackedResult& packed) {
  wire::Reply reply{.body = packed.unpack()};
  if (resumable_) reply.resume[products_.at(packed.product)] = packed.resume_point();
  return with_rows(std::move(reply), packed.product, packed.position);
}

[[gnu::hot]] Message Rings::with_rows(wire::Reply reply, std::size_t product, std::uint64_t position) {
  auto& info = std::get<ResultInfo>(reply.body);
  info.product = products_.at(product);
  const std::uint64_t bytes = std::uint64_t{info.rows} * info.channels * info.bins * bytes_of(info.dtype);
  if ((position & shm::kInBuffer) != 0)
    return {std::move(reply), {output_.data() + (position - shm::kInBuffer), bytes}};
  const std::optional<CardRings>& on_card = memory_->card_rows;
  const std::byte* first = on_card ? on_card->at(product, position) : memory_->rows[product].at(position);
  std::shared_ptr<const void> owner(first, Release{shared_from_this(), product, position + bytes});
  return {std::move(reply), {first, bytes}, std::move(owner), on_card.has_value()};
}

[[gnu::hot]] void Rings::give_back(std::size_t product, std::uint64_t end) {
  if (memory_->card_rows) return memory_->card_rows->let_go(product, end);
  memory_->control.row_bytes_read.at(product) = end;
  wake_daemon();
}

[[gnu::hot]] bool Rings::has_room(std::size_t bytes) const {
  const shm::Control& control = memory_->control;
  const bool fits = written_bytes_ + bytes - control.sample_bytes_read <= credit_bytes_;
  return (fits || bytes == 0) && commands_written_ - control.commands_read < shm::kCommands;
}

void Rings::aim(std::span<const std::byte> samples, std::span<const std::byte> rows) {
  aim_ = {samples, loans_.place_of(samples)};
  // The daemon writes rows for as long as they fit in the buffer, so nothing of the caller's may follow them.
  const auto buffer = SharedBuffer::around(rows);
  if (!buffer || std::to_address(buffer->bytes().end()) != std::to_address(rows.end())) return;
  aim_.output = loans_.place_of(rows);
  output_ = buffer->bytes();
}

[[gnu::hot]] void Rings::send(std::span<const std::byte> block, const Labels& labels) {
  const bool in_place = reads_in_place(block);
  if (std::byte* place = next_block(0).data(); !in_place && place != block.data())
    copy_on_threads(block, place, reader_);
  written_bytes_ += block.size();
  if (has_resident_)
    std::atomic_ref(memory_->control.doorbell.committed_bytes)
        .store(written_bytes_, std::memory_order_release);
  shm::Command data = shm::Command::data(block.size(), labels);
  data.input = in_place ? aim_.input : 0;
  data.output = std::exchange(aim_, {}).output;
  command(data);
}

[[gnu::hot]] void Rings::command(const shm::Command& command) {
  memory_->control.commands.at(commands_written_ % shm::kCommands) = command;
  memory_->control.commands_written = ++commands_written_;
  wake_daemon();
}

void Rings::abandon(Clock::duration patience) noexcept try {
  if (socket_ && memory_ && has_room(0)) {
    command({.flags = shm::Command::close | shm::Command::abandon});
    for (const TimePoint end = Clock::now() + patience; socket_ && Clock::now() < end;) {
      if (receive()) continue;
      pollfd socket{prepare_to_sleep(), POLLIN, 0};
      if (!has_news()) poll(&socket, 1, 10);
      wake_up(socket.revents != 0);
    }
  }
  hang_up();
} catch (const std::exception&) {
  hang_up();
}

[[gnu::hot]] void Rings::wake_daemon() {
  auto& asleep = memory_->control.daemon_asleep;
  if (socket_ && asleep != 0 && asleep.exchange(0) != 0) send_packet(*socket_, shm::kWake);
}

void Rings::ping() const {
  if (socket_ && countersign_.empty()) send_packet(*socket_, shm::kPing);
}

int Rings::prepare_to_sleep() {
  if (memory_) memory_->control.client_asleep = 1;
  return socket_ ? socket_->get() : -1;
}

std::chrono::nanoseconds Rings::longest_sleep() const {
  const bool polls = socket_ && memory_ && memory_->card_rows && memory_->card_rows->needs_polling();
  return polls ? kSpin : std::chrono::nanoseconds::max();
}

/// Before `opened`, the socket is left for `receive` to read.
void Rings::wake_up(bool socket_readable) {
  if (!memory_) return;
  memory_->control.client_asleep = 0;
  if (socket_readable && receive_packet(*socket_, shm::kWake.size()).status == Packet::Status::closed)
    hang_up();
}

}  // namespace fftd::client
