#include "server/http/responder.h"

#include <fmt/core.h>

#include <array>
#include <charconv>

namespace bolide::server {
namespace {

std::string_view reason_phrase(int status) {
  switch (status) {
    case 200: return "OK";
    case 400: return "Bad Request";
    case 401: return "Unauthorized";
    case 403: return "Forbidden";
    case 404: return "Not Found";
    case 405: return "Method Not Allowed";
    case 413: return "Content Too Large";
    case 422: return "Unprocessable Content";
    case 424: return "Failed Dependency";
    case 429: return "Too Many Requests";
    case 431: return "Request Header Fields Too Large";
    case 500: return "Internal Server Error";
    case 503: return "Service Unavailable";
    default: return "";
  }
}

void append_chunk(std::string& wire, std::string_view data) {
  std::array<char, 16> digits;
  wire.append(digits.data(), std::to_chars(digits.data(), digits.data() + digits.size(), data.size(), 16).ptr);
  wire.append("\r\n").append(data).append("\r\n");
}

}  // namespace

std::string Responder::head_of(const HttpResponse& response, std::string_view length_header) const {
  std::string head =
      fmt::format("HTTP/1.1 {} {}\r\nContent-Type: {}\r\n{}{}", response.status, reason_phrase(response.status),
                  response.content_type, length_header, framing_.keep_alive ? "" : "Connection: close\r\n");
  for (const Headers* headers : {&framing_.headers, &response.headers}) {
    for (const auto& [name, value] : *headers) head += fmt::format("{}: {}\r\n", name, value);
  }
  return head += "\r\n";
}

void Responder::notify(std::unique_lock<std::mutex> lock) {
  if (std::exchange(woken_, true)) return;
  lock.unlock();
  wake_();
}

void Responder::send(const HttpResponse& response) {
  std::string wire = head_of(response, fmt::format("Content-Length: {}\r\n", response.body.size()));
  if (!framing_.head_only) wire += response.body;
  std::unique_lock lock(mutex_);
  framed_ = std::move(wire);
  status_ = response.status;
  ended_ = true;
  notify(std::move(lock));
}

void Responder::open(const HttpResponse& start) {
  std::unique_lock lock(mutex_);
  framed_ = head_of(start, framing_.chunked ? "Transfer-Encoding: chunked\r\n" : "");
  unframed_ = start.body;
  status_ = start.status;
  streaming_ = true;
  notify(std::move(lock));
}

std::size_t Responder::write(std::string_view data) {
  std::unique_lock lock(mutex_);
  const std::size_t waiting = unframed_.size();
  unframed_ += data;
  silent_ = silent_ && data.empty();
  notify(std::move(lock));
  return waiting;
}

void Responder::close(std::string_view data) {
  std::unique_lock lock(mutex_);
  unframed_ += data;
  ended_ = true;
  notify(std::move(lock));
}

void Responder::on_silence(std::function<void()> callback) {
  const std::lock_guard lock(mutex_);
  on_silence_ = std::move(callback);
}

void Responder::on_cancel(std::function<void()> callback) {
  std::unique_lock lock(mutex_);
  if (!cancelled_) {
    on_cancel_ = std::move(callback);
    return;
  }
  lock.unlock();
  callback();
}

void Responder::on_end(std::function<void(int)> callback) {
  std::unique_lock lock(mutex_);
  if (!over_) {
    on_end_ = std::move(callback);
    return;
  }
  const int status = status_;
  lock.unlock();
  callback(status);
}

bool Responder::take(std::string& wire) {
  const std::lock_guard lock(mutex_);
  woken_ = false;
  wire.clear();
  if (!framed_.empty()) wire = std::exchange(framed_, {});
  if (!framing_.chunked) {
    wire += unframed_;
  } else if (streaming_) {
    if (!unframed_.empty()) append_chunk(wire, unframed_);
    if (ended_) append_chunk(wire, "");
  }
  unframed_.clear();
  return ended_;
}

void Responder::cancel() {
  std::unique_lock lock(mutex_);
  cancelled_ = true;
  const std::function<void()> callback = std::exchange(on_cancel_, nullptr);
  lock.unlock();
  if (callback) callback();
}

void Responder::end(bool delivered) {
  std::unique_lock lock(mutex_);
  over_ = true;
  const int status = status_ = delivered ? status_ : kClientLeft;
  const std::function<void(int)> callback = std::exchange(on_end_, nullptr);
  lock.unlock();
  if (callback) callback(status);
}

void Responder::break_silence() {
  std::unique_lock lock(mutex_);
  if (!on_silence_ || ended_ || !std::exchange(silent_, true)) return;
  const std::function<void()> callback = on_silence_;
  lock.unlock();
  callback();
}

}  // namespace bolide::server
