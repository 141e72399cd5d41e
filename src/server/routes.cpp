#include "server/routes.h"

#include <fmt/core.h>

#include <algorithm>

#include "server/openai/openai.h"
#include "server/operations/operations.h"
#include "server/telemetry/telemetry.h"
#include "server/visit.h"

namespace bolide::server {
namespace {

constexpr Route kOperationsRoutes[] = {
    {"GET", "/", RouteKind::probe, show_page_or_health, openai::error_response},
    {"GET", "/health", RouteKind::probe, report_health, openai::error_response},
    {"GET", "/ping", RouteKind::probe, report_health, openai::error_response},
    {"GET", "/live", RouteKind::probe, report_liveness, openai::error_response},
    {"GET", "/ready", RouteKind::probe, report_readiness, openai::error_response},
    {"GET", "/metrics", RouteKind::query, report_metrics, openai::error_response},
    {"POST", "/v1/load_lora_adapter", RouteKind::admin, load_adapter, openai::error_response},
    {"POST", "/v1/unload_lora_adapter", RouteKind::admin, unload_adapter, openai::error_response},
};

std::string_view fixed_part(const Route& route) { return route.path.substr(0, route.path.find('{')); }

bool has_path(const Route& route, std::string_view path) {
  return route.path.ends_with('}') ? path.starts_with(fixed_part(route)) : path == route.path;
}

HttpResponse worded(const Route* route, const Failure& failure) {
  HttpResponse response = (route ? route->word_failure : openai::error_response)(failure);
  if (failure.status == 401) response.headers.emplace_back("WWW-Authenticate", "Bearer");
  return response;
}

}  // namespace

Routes::Routes(Deployment& deployment) : deployment_(deployment) {
  for (const std::span<const Route> table : {api_routes(), std::span<const Route>(kOperationsRoutes)}) {
    for (const Route& route : table) routes_.push_back(&route);
  }
}

void Routes::handle(const HttpRequest& request, const std::shared_ptr<Responder>& responder) {
  const Route* route = find(request);
  const std::shared_ptr<Visit> visit = begin_visit(request, route, *responder);
  if (const auto failure = denial(request, route)) return responder->send(worded(route, *failure));
  if (!route) return responder->send(no_route(request));
  if (request.late && (route->kind == RouteKind::generation || route->kind == RouteKind::admin)) {
    return responder->send(worded(route, {.status = 503, .message = "the server is shutting down"}));
  }
  try {
    const std::string_view parameter = std::string_view(request.path).substr(fixed_part(*route).size());
    route->handle({request, responder, parameter, deployment_, visit});
  } catch (const std::exception& error) {
    responder->send(worded(route, failure_of(error)));
  }
}

void Routes::refuse(const HttpRequest& request, const std::shared_ptr<Responder>& responder, int status,
                    std::string message) {
  const Route* route = find(request);
  begin_visit(request, route, *responder);
  responder->send(worded(route, {.status = status, .message = std::move(message)}));
}

bool Routes::wants_body(const HttpRequest& request) const {
  const Route* route = find(request);
  return !denial(request, route) && !(route && route->kind == RouteKind::probe);
}

bool Routes::answers_while_loading(const HttpRequest& request) const {
  const Route* route = find(request);
  return route && (route->handle == report_liveness || route->handle == report_readiness);
}

bool Routes::watch() {
  for (HostedModel& model : deployment_.models) model.watch(deployment_.stall_timeout);
  return !deployment_.has_failed();
}

const Route* Routes::find(const HttpRequest& request) const {
  const auto found = std::ranges::find_if(
      routes_, [&](const Route* route) { return route->method == request.method && has_path(*route, request.path); });
  return found == routes_.end() ? nullptr : *found;
}

std::optional<Failure> Routes::denial(const HttpRequest& request, const Route* route) const {
  const RouteKind kind = route ? route->kind : RouteKind::query;
  const Keys& keys = kind == RouteKind::admin ? deployment_.admin_keys : deployment_.api_keys;
  if (kind == RouteKind::admin && keys.empty()) {
    return Failure{.status = 403, .message = "this route is off, because the server was started without --admin-key"};
  }
  if (kind == RouteKind::probe || keys.empty() || keys.find(request)) return std::nullopt;
  return Failure{.status = 401,
                 .message = fmt::format("the {} key is missing or wrong: send it as 'Authorization: Bearer KEY'",
                                        kind == RouteKind::admin ? "admin" : "API")};
}

HttpResponse Routes::no_route(const HttpRequest& request) const {
  std::string methods;
  std::vector<std::string_view> paths;
  for (const Route* route : routes_) {
    if (has_path(*route, request.path)) methods.append(methods.empty() ? "" : ", ") += route->method;
    if (std::ranges::count(paths, route->path) == 0) paths.push_back(route->path);
  }
  if (methods.empty()) {
    std::string message = fmt::format("there is no route {}; the routes are", request.path);
    for (const std::string_view path : paths) message.append(path == paths.front() ? " " : ", ") += path;
    return worded(nullptr, {.status = 404, .message = std::move(message)});
  }
  HttpResponse response = worded(
      nullptr, {.status = 405, .message = fmt::format("{} takes {}, not {}", request.path, methods, request.method)});
  response.headers.emplace_back("Allow", methods);
  return response;
}

std::shared_ptr<Visit> Routes::begin_visit(const HttpRequest& request, const Route* route, Responder& responder) const {
  RequestRecord record{
      .id = request.id, .route = route, .key = deployment_.api_keys.find(request), .received = request.received};
  if (deployment_.telemetry.tracer && route && route->kind == RouteKind::generation) {
    record.trace = Tracer::context_of(request.header("traceparent"));
  }
  auto visit = std::make_shared<Visit>(deployment_.telemetry, std::move(record));
  responder.on_end([visit](int status) { visit->note_status(status); });
  return visit;
}

}  // namespace bolide::server
