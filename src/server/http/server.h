// An HTTP/1.1 server. One thread moves every connection's bytes; requests with a body are handled on worker threads,
// so that slow handling stalls no stream. This is all that the rest of Bolide sees of Boost.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "server/http/message.h"
#include "server/http/responder.h"

namespace bolide::server {

inline constexpr int kWorkers = 4;

struct HttpOptions {
  std::string host = "127.0.0.1";
  std::uint16_t port = 8000;  // 0 picks a free one.
  std::size_t max_body_bytes = 16 << 20;
  // How long a client may take to send a request, or go without reading a reply that waits for it.
  double client_timeout_seconds = 60;
  // How long open requests may take to finish after SIGTERM.
  double drain_timeout_seconds = 90;
  // An open stream is silent for at most this long.
  double keep_alive_seconds = 15;
  std::vector<std::string> allowed_origins;
};

class HttpService {
 public:
  virtual ~HttpService() = default;

  // Must not throw, and must complete the reply, now or later. Must be quick if the request has no body.
  virtual void handle(const HttpRequest& request, const std::shared_ptr<Responder>& responder) = 0;
  // Replies to a request that is malformed, too large or from where it may not come.
  virtual void refuse(const HttpRequest& request, const std::shared_ptr<Responder>& responder, int status,
                      std::string message) = 0;
  // Asked when the headers have come. If not, the request is handled without its body.
  virtual bool wants_body(const HttpRequest& request) const = 0;
  // Whether a request can be handled while the server loads. Others wait.
  virtual bool answers_while_loading(const HttpRequest& request) const = 0;
  // Called several times a second on the connections' thread, once loaded. False stops the server.
  virtual bool watch() = 0;
};

class HttpServer {
 public:
  // Takes the port at once. Clients that connect before `run` wait for it.
  explicit HttpServer(const HttpOptions& options);
  // Responders must not be used after this.
  ~HttpServer();

  std::string url() const;
  bool is_on_loopback() const;
  // Calls `load`, then `on_ready`, and serves until SIGINT, or until SIGTERM and the end of the open requests. Any that
  // remain are cancelled, and their last words get a moment to leave.
  void run(HttpService& service, const std::function<void()>& load, const std::function<void()>& on_ready);

 private:
  class Listener;
  std::unique_ptr<Listener> listener_;
};

}  // namespace bolide::server
