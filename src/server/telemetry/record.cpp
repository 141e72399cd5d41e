#include "server/telemetry/record.h"

#include <algorithm>

namespace bolide::server {

std::string_view RequestRecord::outcome() const {
  const int code = error ? status_of(*error) : status;
  if (code == kClientLeft || code == 503) return "dropped";
  if (code == 429) return "overloaded";
  if (code == 401 || code == 403) return "denied";
  if (code >= 500 || code == 424) return "generation";
  if (code >= 400) return "validation";
  if (cancelled) return "dropped";
  // A streamed response tells of an overflow in an event.
  if (route && route->kind == RouteKind::generation && !submitted) return "validation";
  return "success";
}

std::vector<Phase> RequestRecord::phases() const {
  if (!submitted || !finished) return {};
  const Clock::time_point answered = first_token.value_or(*finished);
  const Clock::time_point accepted = std::min(*submitted, answered);
  const Clock::time_point started = std::min(accepted + std::chrono::duration_cast<Clock::duration>(queued), answered);
  std::vector<Phase> all = {
      {"validation", received, accepted}, {"queue", accepted, started}, {"prompt", started, answered}};
  if (first_token) all.push_back({"decode", answered, *finished});
  return all;
}

}  // namespace bolide::server
