// An Engine as clients know it.
#pragma once

#include <cstdint>
#include <string>

#include "bolide/engine.h"

namespace bolide::server {

inline constexpr std::size_t kDefaultMaxUnreadBytes = 256 << 20;

struct ServedModel {
  Engine& engine;
  std::string name;
  std::int64_t loaded_at = 0;  // Unix time.
  // The most output that is held for one request: a stream's backlog, or an unstreamed reply.
  std::size_t max_unread_bytes = kDefaultMaxUnreadBytes;
};

}  // namespace bolide::server
