// Which rolling window a request gets, if the model allows it.
#pragma once

#include <cstdint>
#include <optional>

#include "bolide/request.h"

namespace bolide {

// What `max_context` is to a request with a rolling window. Positions stay within 32 bits.
inline constexpr std::int64_t kMaxRollingTokens = std::int64_t{1} << 30;
// Its prompt has a lower limit, since that is held at once.
inline constexpr std::int64_t kMaxRollingPrompt = std::int64_t{1} << 24;

struct RollingRules {
  // Empty if the request has none.
  std::optional<RollingWindow> of(const Request& request) const;
  // Fails unless the model can have this window.
  void check(const RollingWindow& wanted) const;

  RollingWindow standing;  // The engine's own.
  bool can_roll = false;
  std::int64_t longest_cache = 0;  // With sinks.
};

}  // namespace bolide
