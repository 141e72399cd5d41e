#include "weights/hub/connection.h"

#include <curl/curl.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <condition_variable>
#include <exception>

#include "core/error.h"

namespace bolide::hub {
namespace {

constexpr int kMaxFailures = 5;  // In a row, without progress.
constexpr long kFirstPauseMilliseconds = 200;
constexpr long kMaxPauseSeconds = 60;
constexpr long kConnectSeconds = 10;
constexpr long kHurriedMilliseconds = 1500;
constexpr long kMaxRedirects = 10;
constexpr long kReceiveBufferBytes = 512 << 10;

}  // namespace

// What libcurl's callbacks see. Exceptions must not cross it, so they wait here.
struct Connection::Exchange {
  std::string_view wanted;
  bool hurried = false;
  const Sink* sink = nullptr;  // Null for HEAD.
  std::int64_t position = 0;
  Reply reply;
  bool described = false;
  std::exception_ptr error;

  static std::size_t on_header(char* data, std::size_t, std::size_t size, Exchange* exchange) {
    std::string line(data, size);
    line.erase(line.find_last_not_of(" \r\n") + 1);
    Reply& reply = exchange->reply;
    if (line.starts_with("HTTP/")) {
      reply.status = std::atol(line.c_str() + std::min(line.find(' '), line.size()));
      std::erase_if(reply.headers, [](const auto& header) { return !header.first.starts_with("x-"); });
      if (reply.status == 200 && exchange->sink) exchange->position = 0;
    } else if (const std::size_t colon = line.find(':'); colon != std::string::npos) {
      std::string name = line.substr(0, colon);
      for (char& letter : name) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
      reply.headers.emplace(name, line.substr(std::min(line.find_first_not_of(' ', colon + 1), line.size())));
    } else if (!exchange->sink && reply.status / 100 == 3 && reply.headers.contains(exchange->wanted)) {
      // The redirect says all that we need, and its target may be signed for GET alone.
      exchange->described = true;
      return 0;
    }
    return size;
  }

  static std::size_t on_body(char* data, std::size_t, std::size_t size, Exchange* exchange) {
    if (exchange->reply.status != 200 && exchange->reply.status != 206) return size;
    try {
      (*exchange->sink)(exchange->position, {data, size});
      exchange->position += static_cast<std::int64_t>(size);
      return size;
    } catch (...) {
      exchange->error = std::current_exception();
      return 0;
    }
  }

  static int on_tick(std::stop_token* stop, curl_off_t, curl_off_t, curl_off_t, curl_off_t) {
    return stop->stop_requested();
  }
};

std::string_view Reply::header(std::string_view name) const {
  const auto found = headers.find(name);
  return found == headers.end() ? std::string_view() : found->second;
}

Connection::Connection(const Settings& settings, std::stop_token stop)
    : settings_(settings), stop_(std::move(stop)), curl_(curl_easy_init(), curl_easy_cleanup) {
  if (!curl_) fail(ErrorCode::internal, "libcurl could not start");
}

Reply Connection::head(const std::string& path, std::string_view wanted, bool hurried) {
  for (int failures = 1;; ++failures) {
    Exchange exchange{.wanted = wanted, .hurried = hurried};
    Reply reply = attempt(path, exchange);
    if (hurried || !pause(reply, failures)) return reply;
  }
}

Reply Connection::get(const std::string& path, std::int64_t position, const Sink& sink) {
  std::int64_t furthest = position;
  for (int failures = 1;; ++failures) {
    Exchange exchange{.sink = &sink, .position = position};
    Reply reply = attempt(path, exchange);
    position = exchange.position;
    if (position > furthest) failures = 1;
    furthest = std::max(furthest, position);
    if (!pause(reply, failures)) return reply;
  }
}

Reply Connection::attempt(const std::string& path, Exchange& exchange) {
  CURL* curl = curl_.get();
  std::array<char, CURL_ERROR_SIZE> detail{};
  const std::string range = fmt::format("{}-", exchange.position);
  curl_easy_reset(curl);
  curl_easy_setopt(curl, CURLOPT_URL, (settings_.endpoint + path).c_str());
  curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, settings_.endpoint.starts_with("https:") ? "https" : "http,https");
  curl_easy_setopt(curl, CURLOPT_USERAGENT, "bolide");
  curl_easy_setopt(curl, CURLOPT_NOBODY, exchange.sink ? 0L : 1L);
  curl_easy_setopt(curl, CURLOPT_RANGE, exchange.position > 0 ? range.c_str() : nullptr);
  curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, 1L);
  curl_easy_setopt(curl, CURLOPT_MAXREDIRS, kMaxRedirects);
  if (!settings_.token.empty()) {
    curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, settings_.token.c_str());
  }
  if (!settings_.certificates.empty()) curl_easy_setopt(curl, CURLOPT_CAINFO, settings_.certificates.c_str());
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, kConnectSeconds);
  curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, exchange.hurried ? kHurriedMilliseconds : 0L);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, settings_.stall_seconds);
  curl_easy_setopt(curl, CURLOPT_QUICK_EXIT, 1L);  // Otherwise a timeout waits for a hung name look-up.
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, kReceiveBufferBytes);
  curl_easy_setopt(curl, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, detail.data());
  curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, Exchange::on_header);
  curl_easy_setopt(curl, CURLOPT_HEADERDATA, &exchange);
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, Exchange::on_body);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &exchange);
  curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, Exchange::on_tick);
  curl_easy_setopt(curl, CURLOPT_XFERINFODATA, &stop_);
  curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);

  const CURLcode result = curl_easy_perform(curl);
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, nullptr);
  if (exchange.error) std::rethrow_exception(exchange.error);
  if (exchange.described) {
    exchange.reply.status = 200;
  } else if (result != CURLE_OK) {
    exchange.reply.failure = detail[0] ? detail.data() : curl_easy_strerror(result);
  }
  return std::move(exchange.reply);
}

bool Connection::pause(const Reply& reply, int failures) const {
  if (!reply.is_transient() || failures == kMaxFailures) return false;
  const long asked = std::clamp(std::atol(std::string(reply.header("retry-after")).c_str()), 0L, kMaxPauseSeconds);
  return sleep_unless_stopped(
      std::chrono::milliseconds(std::max(asked * 1000, kFirstPauseMilliseconds << (failures - 1))), stop_);
}

bool sleep_unless_stopped(std::chrono::milliseconds duration, const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_for(lock, stop, duration, [] { return false; });
  return !stop.stop_requested();
}

std::string escape_url(std::string_view text, std::string_view kept) {
  std::string result;
  for (const char byte : text) {
    const bool plain = (byte > 0 && std::isalnum(byte)) || std::string_view("-._~").find(byte) != text.npos ||
                       kept.find(byte) != text.npos;
    result += plain ? std::string(1, byte) : fmt::format("%{:02X}", static_cast<unsigned char>(byte));
  }
  return result;
}

}  // namespace bolide::hub
