// HTTP requests and responses as the routes see them, free of any networking library.
#pragma once

#include <chrono>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace bolide::server {

using Headers = std::vector<std::pair<std::string, std::string>>;

struct HttpRequest {
  std::string method;  // HEAD reads as GET.
  std::string path;    // Without the query.
  Headers headers;     // Names are in lower case.
  std::string body;
  std::string id;                                  // Also in the reply's X-Request-Id, the log and the trace.
  std::chrono::steady_clock::time_point received;  // When it began to arrive.
  bool late = false;                               // The server was already draining by then.

  // Empty if the header is absent.
  std::string_view header(std::string_view name) const {
    for (const auto& [key, value] : headers) {
      if (key == name) return value;
    }
    return {};
  }
};

struct HttpResponse {
  int status = 200;
  std::string_view content_type = "application/json";
  Headers headers;
  std::string body;
};

}  // namespace bolide::server
