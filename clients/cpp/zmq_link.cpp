#include "clients/cpp/zmq_link.hpp"

#include <thread>

#include "clients/cpp/zmq_stream.hpp"

namespace fftd::client {
namespace {

constexpr auto kLongestNeglect = std::chrono::milliseconds(2);
/// A busy daemon cannot keep a caller for longer than this many messages take.
constexpr int kMostMessagesAtOnce = 256;

/// A test of a stream, for the entries of a map of them.
auto holds(bool (ZmqStream::*test)() const) {
  return [test](const auto& entry) { return (entry.second->*test)(); };
}

}  // namespace

ZmqLink::ZmqLink(std::string endpoint, ClientOptions options)
    : endpoint_(std::move(endpoint)), options_(std::move(options)) {
  greet();
}

/// A stream that was just abandoned gets a moment to tell the daemon so.
ZmqLink::~ZmqLink() { connection_.linger(std::chrono::milliseconds(abandoned_.empty() ? 0 : 100)); }

/// Starts on a new connection.
void ZmqLink::greet() {
  last_try_ = Clock::now();
  lost_ = false;
  abandoned_.clear();
  welcome_.reset();
  send({.op = wire::Op::ping,
        .layout = options_.shared_memory ? shm::kLayoutVersion : 0,
        .wants_ticket = true});
}

std::unique_ptr<LinkedStream> ZmqLink::open(const wire::Request& request, Handlers handlers) {
  if (streams_.contains(request.stream))
    throw Error(ErrorCode::stream_exists, "stream " + request.stream + " is open already");
  serve_until([&] { return !abandoned_.contains(request.stream); });
  if (streams_.empty()) homeless_.reset();
  // Nobody has looked at a connection that no stream needed.
  if (!carries_streams()) lost_ |= connection_.was_disconnected();
  auto stream = std::make_unique<ZmqStream>(*this, request, std::move(handlers));
  streams_[request.stream] = stream.get();
  if (!lost_) stream->open();
  serve_until([&] {
    if (stream->is_open()) return true;
    stream->check_arrays_get_through();
    return false;
  });
  return stream;
}

void ZmqLink::send(const wire::Request& request) {
  lost_ |= !connection_.send(wire::encode_request(request));
}

void ZmqLink::send(const wire::Request& data, zmq::message_t samples) {
  lost_ |= !connection_.send_samples(wire::encode_request(data), std::move(samples));
}

void ZmqLink::send(const wire::OpenMessage& open) {
  std::vector<zmq::message_t> frames;
  frames.reserve(open.frames.size());
  for (const std::string& frame : open.frames) frames.emplace_back(frame);
  lost_ |= !connection_.send(open.header, std::move(frames));
}

bool ZmqLink::carries_streams() const {
  return std::ranges::any_of(
      streams_, [](const auto& entry) { return entry.second->is_open() && !entry.second->is_on_rings(); });
}

/// A stream on rings does not depend on the connection, which a balancer may cut since it is idle.
bool ZmqLink::needs_connection() const {
  return streams_.empty() || !abandoned_.empty() ||
         !std::ranges::all_of(streams_, holds(&ZmqStream::is_on_rings));
}

bool ZmqLink::receive() {
  std::optional<Message> message = connection_.receive();
  if (!message) return false;
  heard_on_connection_ = Clock::now();
  const wire::Reply& reply = message->reply;
  const auto* pong = std::get_if<wire::Pong>(&reply.body);
  const auto* refusal = std::get_if<wire::Refusal>(&reply.body);
  if (!welcome_ && (pong != nullptr || (refusal != nullptr && refusal->op == "ping"))) {
    welcome_ = pong != nullptr ? *pong : wire::Pong{};
    for (const auto& [name, stream] : streams_) stream->on_welcome();
  }
  if (std::holds_alternative<Closed>(reply.body)) abandoned_.erase(reply.stream);
  // While a stream has rings, what comes here under its name belongs to an earlier stream.
  if (const auto found = streams_.find(reply.stream);
      found != streams_.end() && !found->second->carrying_rings())
    found->second->handle(std::move(*message));
  return true;
}

bool ZmqLink::receive_from_rings() {
  bool received = false;
  // A stream that ends leaves the map.
  for (auto next = streams_.begin(); next != streams_.end();)
    received |= (next++)->second->receive_from_rings();
  return received;
}

/// Tries again for the streams that have no daemon.
void ZmqLink::rehouse_streams() {
  std::vector<ZmqStream*> others;
  for (const auto& [name, stream] : streams_) {
    if (!stream->is_on_rings()) others.push_back(stream);
  }
  // A draining daemon is left only once it has answered every stream.
  const bool must_move = lost_ || (!others.empty() && std::ranges::all_of(others, &ZmqStream::is_evicted));
  const auto deferred = std::ranges::find_if(others, &ZmqStream::is_deferred);
  if (!must_move && deferred == others.end()) return;
  if (!others.empty()) homeless_ = homeless_.value_or(Clock::now());
  if (!others.empty() && homeless_ && Clock::now() - *homeless_ > options_.timeout) {
    homeless_.reset();
    if (!must_move) (*deferred)->give_up();
    throw_silent(endpoint_, options_.timeout);
  }
  std::this_thread::sleep_until(last_try_ + kBetweenTries);
  last_try_ = Clock::now();
  if (must_move) {
    connection_.connect_anew();
    greet();
  }
  for (ZmqStream* stream : others) {
    if (must_move || stream->is_deferred()) stream->open();
  }
}

/// Handles what has arrived, or waits up to `timeout` for something to. False if nothing had.
bool ZmqLink::serve(std::chrono::nanoseconds timeout) {
  const TimePoint now = Clock::now();
  const bool uses_connection = needs_connection();
  const bool from_rings = receive_from_rings();
  if (from_rings) heard_on_rings_ = now;
  if ((uses_connection && receive()) || from_rings) {
    if (homeless_ && (!lost_ || !needs_connection()) &&
        std::ranges::all_of(streams_, holds(&ZmqStream::is_open)))
      homeless_.reset();
    idle_since_ = now;
    if (uses_connection) last_look_ = now;
    return true;
  }
  if (uses_connection) {
    // What the old connection delivered was queued before this event, and must be read first.
    lost_ |= connection_.was_disconnected();
    if (lost_ && receive()) return true;
    rehouse_streams();
  }
  const bool spins =
      now - idle_since_ < kSpin && std::ranges::any_of(streams_, holds(&ZmqStream::is_on_rings));
  if (timeout.count() > 0 && !spins) return sleep(timeout);
  if (now - last_look_ > kLongestNeglect) return sleep({});
  if (timeout.count() > 0 && std::ranges::none_of(streams_, holds(&ZmqStream::awaits_card)))
    std::this_thread::yield();
  return false;
}

/// True if a daemon was heard on the socket of some rings.
bool ZmqLink::sleep(std::chrono::nanoseconds timeout) {
  std::vector<Rings*> all_rings;
  std::vector<zmq_pollitem_t> items;
  for (const auto& [name, stream] : streams_) {
    Rings* rings = stream->carrying_rings();
    if (rings == nullptr) continue;
    all_rings.push_back(rings);
    items.push_back({nullptr, rings->prepare_to_sleep(), ZMQ_POLLIN, 0});
    timeout = std::min(timeout, rings->longest_sleep());
    if (rings->has_news() || rings->is_cut()) timeout = {};
  }
  if (needs_connection()) timeout = std::min(timeout, connection_.add_poll_items(items));
  wait_until_readable(items, timeout);
  last_look_ = Clock::now();
  bool heard = false;
  for (std::size_t index = 0; index < all_rings.size(); ++index) {
    all_rings[index]->wake_up(items[index].revents != 0);
    heard |= items[index].revents != 0;
  }
  if (heard) heard_on_rings_ = last_look_;
  return heard;
}

bool ZmqLink::poll(std::chrono::nanoseconds timeout) {
  idle_since_ = Clock::now();
  const TimePoint end = idle_since_ + timeout;
  bool served = serve(timeout);
  while (!served && Clock::now() < end) served = serve(end - Clock::now());
  for (int count = 0;
       count < kMostMessagesAtOnce && (receive_from_rings() || (needs_connection() && receive())); ++count)
    served = true;
  return served;
}

void ZmqLink::poll_if_neglected() {
  // Rings are read at no cost, and rows that lie unread there hold the daemon up.
  for (int count = 0; count < kMostMessagesAtOnce && receive_from_rings();) ++count;
  if (Clock::now() - last_look_ <= kLongestNeglect) return;
  sleep({});
  poll({});
}

void ZmqLink::ping() {
  if (needs_connection()) send({.op = wire::Op::ping});
  for (const auto& [name, stream] : streams_) {
    if (const Rings* rings = stream->carrying_rings()) rings->ping();
  }
}

/// The connection and the rings may lead to different daemons, so each that is in use must answer.
TimePoint ZmqLink::last_heard() const {
  if (!needs_connection()) return heard_on_rings_;
  const bool uses_rings = std::ranges::any_of(streams_, holds(&ZmqStream::is_on_rings));
  return uses_rings ? std::min(heard_on_rings_, heard_on_connection_) : heard_on_connection_;
}

void ZmqLink::serve_until(const std::function<bool()>& done) {
  if (done()) return;
  TimePoint pinged = idle_since_ = heard_on_rings_ = heard_on_connection_ = Clock::now();
  do {
    if (options_.on_wait) options_.on_wait();
    if (!needs_connection()) heard_on_connection_ = heard_on_rings_;
    serve(longest_sleep(options_));
    const TimePoint now = Clock::now();
    if (pinged > last_heard() && now - pinged > options_.timeout * 3 / 4) {
      // A handler may have taken long, so the answer is looked for once more.
      if (receive_from_rings() || sleep({})) heard_on_rings_ = now;
      receive();
      if (pinged > last_heard()) throw_silent(endpoint_, options_.timeout);
    } else if (pinged <= last_heard() && now - last_heard() >= options_.timeout / 4) {
      ping();
      pinged = now;
    }
  } while (!done());
}

}  // namespace fftd::client
