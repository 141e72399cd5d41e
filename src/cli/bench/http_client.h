// Many streamed POSTs at once on one thread, at a cost per event that does not grow with their number.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace bolide::cli {

class HttpClient {
 public:
  // Gets the body of a 200 reply piece by piece. May throw.
  using Receiver = std::function<void(std::string_view)>;

  HttpClient(std::string url, const std::vector<std::string>& headers);
  ~HttpClient();

  void post(std::string body, Receiver receiver);
  // Runs until at most `most` requests are open. Fails if one fails, or has another status than 200.
  void wait(std::size_t most);

 private:
  class Implementation;
  std::unique_ptr<Implementation> implementation_;
};

}  // namespace bolide::cli
