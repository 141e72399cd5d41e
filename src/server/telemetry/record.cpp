#include "server/telemetry/record.h"

#include <algorithm>

namespace bolide::server {

std::string_view RequestRecord::outcome() const {
  if (failed) return "generation";
  if (status == kClientLeft || status == 503) return "dropped";
  if (status == 429) return "overloaded";
  if (status == 401 || status == 403) return "denied";
  if (status >= 500 || status == 424) return "generation";
  if (status >= 400) return "validation";
  if (cancelled) return "dropped";
  // TGI's streams tell of a refusal in an event.
  if (route && route->kind == RouteKind::generation && !submitted) return overloaded ? "overloaded" : "validation";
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
