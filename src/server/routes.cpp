#include "server/routes.h"

#include <fmt/core.h>

#include "server/failure.h"
#include "server/openai/openai.h"

namespace bolide::server {
namespace {

void report_health(const Exchange& exchange) {
  const ServedModel model = exchange.model();
  const EngineStats stats = model.engine.stats();
  exchange.responder->send(
      {.status = stats.failed ? 503 : 200,
       .body = fmt::format(R"({{"status":"{}","waiting":{},"running":{},"kv_tokens_in_use":{},"kv_tokens":{},)"
                           R"("steps":{},"preemptions":{}}})",
                           stats.failed ? "failed" : "ok", stats.waiting, stats.running, stats.kv_tokens_in_use,
                           model.engine.memory_plan().kv_cache_tokens, stats.steps, stats.preemptions)});
}

std::vector<Route> all_routes() {
  std::vector<Route> routes(api_routes().begin(), api_routes().end());
  routes.push_back({"GET", "/health", RouteKind::probe, report_health, openai::error_response});
  return routes;
}

}  // namespace

void Routes::handle(const HttpRequest& request, const std::shared_ptr<Responder>& responder) {
  static const std::vector<Route> kRoutes = all_routes();
  std::string allowed;
  for (const Route& route : kRoutes) {
    const std::string_view path = request.path, fixed = route.path.substr(0, route.path.find('{'));
    if (fixed == route.path ? path != fixed : !path.starts_with(fixed)) continue;
    if (route.method == request.method) {
      try {
        return route.handle({request, responder, path.substr(fixed.size()), catalog_, nullptr});
      } catch (const std::exception& error) {
        return responder->send(route.word_failure(failure_of(error)));
      }
    }
    allowed.append(allowed.empty() ? "" : ", ") += route.method;
  }
  if (!allowed.empty()) {
    HttpResponse response = refuse(405, fmt::format("{} takes {}, not {}", request.path, allowed, request.method));
    response.headers.emplace_back("Allow", allowed);
    return responder->send(response);
  }
  std::string message = fmt::format("there is no route {}; the routes are", request.path);
  for (const Route& route : kRoutes) message.append(&route == kRoutes.data() ? " " : ", ") += route.path;
  responder->send(refuse(404, std::move(message)));
}

HttpResponse Routes::refuse(int status, std::string message) const {
  return openai::error_response({.status = status, .message = std::move(message)});
}

}  // namespace bolide::server
