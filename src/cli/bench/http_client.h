// Many streamed POSTs at once on one thread, at a cost per event that does not grow with their number.
#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "bolide/error.h"

namespace bolide::cli {

class HttpClient {
 public:
  // Gets the body of a 200 reply piece by piece. May throw.
  using Receiver = std::function<void(std::string_view)>;
  // Told of a request that failed, or had another status than 200. May throw, which ends the call that is running.
  using OnError = std::function<void(const Error&)>;

  HttpClient(std::string url, const std::vector<std::string>& headers);
  ~HttpClient();

  void post(std::string body, Receiver receiver, OnError on_error);
  // Runs until at most `most` requests are open.
  void wait(std::size_t most);
  void wait_until(std::chrono::steady_clock::time_point due);

 private:
  class Implementation;
  std::unique_ptr<Implementation> implementation_;
};

}  // namespace bolide::cli
