#include "server/routes.h"

#include <fmt/core.h>

#include "server/failure.h"
#include "server/openai/openai.h"

namespace bolide::server {
namespace {

void report_health(const ServedModel& model, const HttpRequest&, const std::shared_ptr<Responder>& responder) {
  const EngineStats stats = model.engine.stats();
  responder->send(
      {.status = stats.failed ? 503 : 200,
       .body = fmt::format(R"({{"status":"{}","waiting":{},"running":{},"kv_tokens_in_use":{},"kv_tokens":{},)"
                           R"("steps":{},"preemptions":{}}})",
                           stats.failed ? "failed" : "ok", stats.waiting, stats.running, stats.kv_tokens_in_use,
                           model.engine.memory_plan().kv_cache_tokens, stats.steps, stats.preemptions)});
}

struct Route {
  std::string_view method;
  std::string_view path;
  // May throw until it has begun the reply.
  void (*handle)(const ServedModel&, const HttpRequest&, const std::shared_ptr<Responder>&);
  HttpResponse (*word_failure)(const Failure&);
};

constexpr Route kRoutes[] = {
    {"POST", "/v1/completions", openai::complete, openai::error_response},
    {"POST", "/v1/chat/completions", openai::complete_chat, openai::error_response},
    {"GET", "/v1/models", openai::list_models, openai::error_response},
    {"GET", "/health", report_health, openai::error_response},
};

}  // namespace

void Routes::handle(const HttpRequest& request, const std::shared_ptr<Responder>& responder) {
  std::string allowed;
  for (const Route& route : kRoutes) {
    if (route.path != request.path) continue;
    if (route.method == request.method) {
      try {
        return route.handle(model_, request, responder);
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
  for (const Route& route : kRoutes) message.append(&route == kRoutes ? " " : ", ") += route.path;
  responder->send(refuse(404, std::move(message)));
}

HttpResponse Routes::refuse(int status, std::string message) const {
  return openai::error_response({.status = status, .message = std::move(message)});
}

}  // namespace bolide::server
