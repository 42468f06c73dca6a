#include "server/monitor/http_server.hpp"

// Boost 1.74's Asio uses std::exchange without including it.
#include <utility>

#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http.hpp>
#include <deque>
#include <sstream>
#include <thread>

#include "config/endpoint.hpp"

namespace fftd::server {
namespace {

namespace asio = boost::asio;
namespace http = boost::beast::http;
using Tcp = asio::ip::tcp;
using SystemError = boost::system::error_code;
using Handler = std::function<void(const HttpRequest&)>;

constexpr auto kTimeForExchange = std::chrono::seconds(10);
constexpr std::size_t kLargestRequest = 16384;
constexpr std::size_t kMostSessions = 128;
/// The page may load and ask the daemon alone, and no text can become markup.
constexpr const char* kContentPolicy =
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

class Session : public std::enable_shared_from_this<Session> {
 public:
  Session(Tcp::socket socket, const Handler& handler)
      : socket_(std::move(socket)), timer_(socket_.get_executor()), handler_(handler) {}

  void read() {
    timer_.expires_after(kTimeForExchange);
    timer_.async_wait([weak = weak_from_this()](SystemError cancelled) {
      if (const auto self = weak.lock(); self && !cancelled) self->close();
    });
    parser_.emplace().body_limit(kLargestRequest);
    http::async_read(socket_, buffer_, *parser_, [self = shared_from_this()](SystemError error, std::size_t) {
      if (!error) {
        self->handle(self->parser_->get());
      } else if (error != http::error::end_of_stream) {
        self->write({.status = 400, .body = "bad request: " + error.message() + "\n"}, false, false);
      }
    });
  }

  void close() {
    SystemError ignored;
    socket_.close(ignored);  // NOLINT(bugprone-unused-return-value): it is in `ignored` too
  }

 private:
  void handle(const http::request<http::string_body>& request) {
    const bool head = request.method() == http::verb::head;
    const bool keep_alive = request.keep_alive();
    if (request.method() != http::verb::get && !head) {
      write({.status = 405, .body = "only GET and HEAD are served\n"}, false, keep_alive);
      return;
    }
    const std::string target(request.target());
    const std::string path = target.substr(0, target.find('?'));
    handler_({.path = path,
              .query = target.substr(std::min(path.size() + 1, target.size())),
              .authorization = std::string(request[http::field::authorization]),
              .respond = [=, self = shared_from_this()](const auto& render) {
                asio::post(self->socket_.get_executor(), [=] { self->write(render(), head, keep_alive); });
              }});
  }

  void write(HttpResponse content, bool head, bool keep_alive) {
    response_ = {};
    response_.result(content.status);
    response_.keep_alive(keep_alive);
    response_.set(http::field::content_type, std::string(content.content_type));
    response_.set(http::field::cache_control, "no-store");
    response_.set("X-Content-Type-Options", "nosniff");
    response_.set("Content-Security-Policy", kContentPolicy);
    if (content.status == 401) response_.set(http::field::www_authenticate, "Bearer");
    if (content.status == 405) response_.set(http::field::allow, "GET, HEAD");
    response_.content_length(content.body.size());
    if (!head) response_.body() = std::move(content.body);
    http::async_write(socket_, response_,
                      [keep_alive, self = shared_from_this()](SystemError error, std::size_t) {
                        if (!error && keep_alive) self->read();
                      });
  }

  Tcp::socket socket_;
  asio::steady_timer timer_;
  const Handler& handler_;
  /// Capped, since the parser's own limits miss chunk extensions.
  boost::beast::flat_buffer buffer_{kLargestRequest};
  std::optional<http::request_parser<http::string_body>> parser_;
  http::response<http::string_body> response_;
};

}  // namespace

struct HttpServer::State {
  void accept() {
    acceptor.async_accept([this](SystemError error, Tcp::socket socket) {
      if (!error) {
        start(std::move(socket));
        accept();
        return;
      }
      // Out of descriptors, accepting again at once would spin.
      pause.expires_after(std::chrono::milliseconds(100));
      pause.async_wait([this](SystemError) { accept(); });
    });
  }

  void start(Tcp::socket socket) {
    std::erase_if(sessions, [](const auto& session) { return session.expired(); });
    // The oldest makes way, so that idle connections cannot lock a health probe out.
    if (sessions.size() == kMostSessions) {
      if (const auto oldest = sessions.front().lock()) oldest->close();
      sessions.pop_front();
    }
    const auto session = std::make_shared<Session>(std::move(socket), handler);
    sessions.push_back(session);
    session->read();
  }

  Handler handler;
  asio::io_context context{1};
  Tcp::acceptor acceptor{context};
  asio::steady_timer pause{context};
  std::deque<std::weak_ptr<Session>> sessions;
  std::jthread thread;
};

HttpServer::HttpServer(const std::string& address, Handler handler) : state_(std::make_unique<State>()) {
  const HostPort wanted = parse_host_port(address);
  try {
    const Tcp::endpoint endpoint(asio::ip::make_address(wanted.host == "*" ? "0.0.0.0" : wanted.host),
                                 wanted.port);
    state_->acceptor = Tcp::acceptor(state_->context, endpoint);
  } catch (const boost::system::system_error& error) {
    throw std::runtime_error("cannot listen on " + address + ": " + error.code().message());
  }
  address_ = (std::ostringstream() << state_->acceptor.local_endpoint()).str();
  state_->handler = std::move(handler);
  state_->accept();
  state_->thread = std::jthread([this] { state_->context.run(); });
}

HttpServer::~HttpServer() { state_->context.stop(); }

}  // namespace fftd::server
