#pragma once

#include <functional>
#include <memory>
#include <string>

namespace fftd::server {

struct HttpResponse {
  unsigned status = 200;
  std::string_view content_type = "text/plain; charset=utf-8";
  std::string body;
};

struct HttpRequest {
  std::string path;
  /// What follows the `?`, as it came.
  std::string query;
  std::string authorization;
  /// Any thread may call it, once. It runs the function on the server's thread and sends the outcome.
  std::function<void(std::function<HttpResponse()>)> respond;
};

/// Serves GET and HEAD on a thread of its own. The handler runs there, and must not wait.
class HttpServer {
 public:
  /// Throws if it cannot listen on `address`, which is HOST:PORT.
  HttpServer(const std::string& address, std::function<void(const HttpRequest&)> handler);
  HttpServer(const HttpServer&) = delete;
  HttpServer& operator=(const HttpServer&) = delete;
  ~HttpServer();

  /// With the port that was chosen.
  [[nodiscard]] const std::string& address() const { return address_; }

 private:
  struct State;
  std::unique_ptr<State> state_;
  std::string address_;
};

}  // namespace fftd::server
