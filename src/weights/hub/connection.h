// HTTP requests to the Hub. Redirects are followed, and the token goes only to the endpoint's own host and port.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <stop_token>
#include <string>
#include <string_view>

#include "weights/hub/settings.h"

namespace bolide::hub {

struct Reply {
  long status = 0;
  // Why the exchange did not finish. Empty if it did, whatever the status.
  std::string failure;
  // The last reply's headers, and the Hub's own X- headers from the redirects that led to it. Names are in lower case.
  std::map<std::string, std::string, std::less<>> headers;

  std::string_view header(std::string_view name) const;
  // Whether the same request may yet succeed.
  bool is_transient() const { return !failure.empty() || status == 408 || status == 429 || status >= 500; }
};

// Receives the body of a successful reply, piece by piece, with the position in the file where each piece begins.
using Sink = std::function<void(std::int64_t position, std::string_view bytes)>;

// For one thread at a time. Transient failures are tried again, with growing pauses. Stopping cuts a request short.
class Connection {
 public:
  Connection(const Settings& settings, std::stop_token stop);

  // A redirect that has the header `wanted` counts as the answer. Makes one brief attempt if `hurried`.
  Reply head(const std::string& path, std::string_view wanted, bool hurried);
  // Continues from `position`, and after an interruption from wherever it had reached. A server that does not do ranges
  // begins again at 0.
  Reply get(const std::string& path, std::int64_t position, const Sink& sink);

 private:
  struct Exchange;

  Reply attempt(const std::string& path, Exchange& exchange);
  // Returns false when it is time to give up.
  bool pause(const Reply& reply, int failures) const;

  const Settings& settings_;
  std::stop_token stop_;
  std::unique_ptr<void, void (*)(void*)> curl_;
};

bool sleep_unless_stopped(std::chrono::milliseconds duration, const std::stop_token& stop);

// Percent-encodes all but unreserved characters and those in `kept`.
std::string escape_url(std::string_view text, std::string_view kept = "");

}  // namespace bolide::hub
