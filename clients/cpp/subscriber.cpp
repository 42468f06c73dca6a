#include "clients/cpp/link.hpp"
#include "clients/cpp/zmq_support.hpp"

namespace fftd {

struct Subscriber::State {
  zmq::context_t context;
  zmq::socket_t socket{context, zmq::socket_type::sub};
  std::string topic;
};

Subscriber::Subscriber(const std::string& endpoint, const std::string& topic_prefix)
    : state_(std::make_unique<State>()) {
  // A slow reader should miss results, not fall seconds behind.
  state_->socket.set(zmq::sockopt::rcvhwm, 64);
  state_->socket.set(zmq::sockopt::subscribe, topic_prefix);
  client::connect(state_->socket, endpoint);
}

Subscriber::Subscriber(Subscriber&&) noexcept = default;
Subscriber& Subscriber::operator=(Subscriber&&) noexcept = default;
Subscriber::~Subscriber() = default;

bool Subscriber::poll(const Handlers& handlers, std::chrono::milliseconds timeout) {
  zmq::socket_t& socket = state_->socket;
  std::array<zmq_pollitem_t, 1> items{{{socket.handle(), 0, ZMQ_POLLIN, 0}}};
  client::wait_until_readable(items, timeout);
  zmq::message_t topic;
  if (!client::try_receive(socket, topic)) return false;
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
