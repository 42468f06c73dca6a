#include "clients/cpp/handshake.hpp"
#include "clients/cpp/link.hpp"
#include "clients/cpp/zmq_support.hpp"
#include "common/clock.hpp"

namespace fftd {

struct Subscriber::State {
  State(const std::string& endpoint, const ClientOptions& options) : handshake(context, endpoint, options) {}

  zmq::context_t context;
  zmq::socket_t socket{context, zmq::socket_type::sub};
  client::Handshake handshake;
  std::string topic;
};

Subscriber::Subscriber(const std::string& endpoint, const std::string& topic_prefix,
                       const ClientOptions& options)
    : state_(std::make_unique<State>(endpoint, options)) {
  // A slow reader should miss results, not fall seconds behind.
  state_->socket.set(zmq::sockopt::rcvhwm, 64);
  state_->socket.set(zmq::sockopt::subscribe, topic_prefix);
  state_->handshake.connect(state_->socket);
}

Subscriber::Subscriber(Subscriber&&) noexcept = default;
Subscriber& Subscriber::operator=(Subscriber&&) noexcept = default;
Subscriber::~Subscriber() = default;

bool Subscriber::poll(const Handlers& handlers, std::chrono::milliseconds timeout) {
  zmq::socket_t& socket = state_->socket;
  client::Handshake& handshake = state_->handshake;
  std::array<zmq_pollitem_t, 2> items{{{socket.handle(), 0, ZMQ_POLLIN, 0}, handshake.news()}};
  zmq::message_t topic;
  for (const TimePoint end = Clock::now() + timeout; !client::try_receive(socket, topic);) {
    handshake.was_disconnected();  // libzmq reconnects by itself, but a refusal must be told.
    if (Clock::now() >= end) return false;
    client::wait_until_readable(items, end - Clock::now());
    // A signal ends the wait, so that the caller can see to it.
    if (items[0].revents == 0 && items[1].revents == 0) return false;
  }
  const zmq::message_t header = client::next_frame(socket, topic);
  zmq::message_t rows = client::next_frame(socket, header);

  state_->topic = topic.to_string();
  const wire::Reply reply = wire::parse_reply(header.to_string_view());
  if (const auto* result = std::get_if<ResultInfo>(&reply.body))
    client::hand_over(handlers, *result, client::aligned_bytes(rows));
  if (const auto* gap = std::get_if<Gap>(&reply.body)) client::hand_over(handlers, *gap);
  if (const auto* events = std::get_if<Events>(&reply.body)) client::hand_over(handlers, *events);
  return true;
}

const std::string& Subscriber::topic() const { return state_->topic; }

}  // namespace fftd
