// An HTTP/1.1 server. One thread moves every connection's bytes; requests with a body are handled on worker threads,
// so that slow handling stalls no stream. This is all that the rest of Bolide sees of Boost.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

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
};

class HttpService {
 public:
  virtual ~HttpService() = default;

  // Must not throw, and must complete the reply, now or later. Must be quick if the request has no body.
  virtual void handle(const HttpRequest& request, const std::shared_ptr<Responder>& responder) = 0;
  // Words the refusal of a request that is malformed, too large or from where it may not come.
  virtual HttpResponse refuse(int status, std::string message) const = 0;
};

class HttpServer {
 public:
  // Takes the port at once. Clients that connect before `run` wait for it.
  explicit HttpServer(const HttpOptions& options);
  // Responders must not be used after this.
  ~HttpServer();

  std::string url() const;
  // Serves until SIGINT or SIGTERM, then cancels the open requests and gives their last words a moment to leave.
  void run(HttpService& service, const std::function<void()>& on_ready);

 private:
  class Listener;
  std::unique_ptr<Listener> listener_;
};

}  // namespace bolide::server
