// The reply to one request: any thread writes it, and the connection's thread sends it. No method blocks, and whatever
// is written while the connection is busy leaves in one piece.
#pragma once

#include <functional>
#include <mutex>
#include <string>
#include <string_view>

#include "server/http/message.h"

namespace bolide::server {

// The status, in logs and metrics, of a reply whose client left before its end.
inline constexpr int kClientLeft = 499;

class Responder {
 public:
  struct Framing {
    bool keep_alive = false;
    bool chunked = false;  // Otherwise a stream ends with its connection, as in HTTP/1.0.
    bool head_only = false;
    Headers headers;  // Added to those of the reply.
  };

  // `wake` asks the connection to call `take` soon.
  Responder(Framing framing, std::function<void()> wake) : framing_(std::move(framing)), wake_(std::move(wake)) {}

  // A reply is either one `send`, or `open`, any number of `write`s, and `close`.
  void send(const HttpResponse& response);
  void open(const HttpResponse& start);
  // Returns how many bytes were already waiting for the client.
  std::size_t write(std::string_view data);
  void close(std::string_view data);

  // Calls `callback`, on the connection's thread, whenever nothing has been written for a while.
  void on_silence(std::function<void()> callback);
  // Calls `callback` once if the client hangs up or the server stops, at once if that has already happened.
  void on_cancel(std::function<void()> callback);
  // Calls `callback` once with the status when the reply has left or cannot, at once if that has already happened.
  void on_end(std::function<void(int)> callback);

  // For the connection. Replaces `wire` with the bytes to send next; returns whether they are the last.
  bool take(std::string& wire);
  void cancel();
  void end(bool delivered);
  // Reports a silence if nothing was written since the last call.
  void break_silence();

 private:
  std::string head_of(const HttpResponse& response, std::string_view length_header) const;
  void notify(std::unique_lock<std::mutex> lock);

  const Framing framing_;
  const std::function<void()> wake_;
  std::mutex mutex_;
  std::string framed_;    // Ready for the wire.
  std::string unframed_;  // The stream's next chunk.
  bool streaming_ = false;
  bool ended_ = false;
  bool woken_ = false;
  bool cancelled_ = false;
  bool silent_ = false;
  bool over_ = false;
  int status_ = kClientLeft;
  std::function<void(int)> on_end_;
  std::function<void()> on_cancel_;
  std::function<void()> on_silence_;
};

}  // namespace bolide::server
