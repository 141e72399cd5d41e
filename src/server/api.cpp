#include "server/exchange.h"
#include "server/openai/openai.h"

namespace bolide::server {

std::span<const Route> api_routes() {
  static constexpr Route kRoutes[] = {
      {"POST", "/v1/completions", RouteKind::generation, openai::complete, openai::error_response},
      {"POST", "/v1/chat/completions", RouteKind::generation, openai::complete_chat, openai::error_response},
      {"GET", "/v1/models", RouteKind::query, openai::list_models, openai::error_response},
  };
  return kRoutes;
}

}  // namespace bolide::server
