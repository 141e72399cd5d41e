#include "engine/rolling.h"

#include "core/error.h"
#include "executor/job.h"

namespace bolide {

std::optional<RollingWindow> RollingRules::of(const Request& request) const {
  const RollingWindow wanted = request.rolling_window.value_or(standing);
  if (wanted.window == 0) return std::nullopt;
  check(wanted);
  return wanted;
}

void RollingRules::check(const RollingWindow& wanted) const {
  constexpr int kShortest = 2 * Rolling::kHop;
  if (!can_roll) {
    fail(ErrorCode::unsupported, "a rolling window needs a model with rotary positions and no sliding window");
  }
  if (wanted.window < kShortest) {
    fail(ErrorCode::invalid_argument, "a rolling window should be at least {} tokens, found {}", kShortest,
         wanted.window);
  }
  if (wanted.sinks < 0) {
    fail(ErrorCode::invalid_argument, "attention sinks should be at least 0, found {}", wanted.sinks);
  }
  if (wanted.window > longest_cache - wanted.sinks) {
    fail(ErrorCode::invalid_argument, "a rolling window and its sinks should be at most {} tokens, found {} and {}",
         longest_cache, wanted.window, wanted.sinks);
  }
}

}  // namespace bolide
