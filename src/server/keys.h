// The keys that callers may present. Only their digests are kept, and those are compared in constant time.
#pragma once

#include <array>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "server/http/message.h"

namespace bolide::server {

class Keys {
 public:
  // White space around a key is dropped, as a file of secrets often ends in a line feed.
  explicit Keys(std::span<const std::string> keys);

  bool empty() const { return digests_.empty(); }
  // Which key the request carries, as `Authorization: Bearer` or as `X-Api-Key`.
  std::optional<std::size_t> find(const HttpRequest& request) const;

 private:
  std::vector<std::array<unsigned char, 32>> digests_;
};

}  // namespace bolide::server
