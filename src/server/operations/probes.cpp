#include <fmt/core.h>

#include <algorithm>

#include "server/deployment.h"
#include "server/operations/operations.h"
#include "server/telemetry/telemetry.h"
#include "server/visit.h"

namespace bolide::server {
namespace {

std::string_view state_of(const Exchange& exchange) {
  const Deployment& deployment = exchange.deployment;
  if (!deployment.loaded) return "loading";
  if (deployment.has_failed()) return "failed";
  if (std::ranges::any_of(deployment.models, [](const HostedModel& model) { return model.stalled.load(); })) {
    return "stalled";
  }
  return exchange.request.late ? "draining" : "ok";
}

// A failure also has TGI's fields.
void answer_probe(const Exchange& exchange, std::string_view state, bool passes, std::string_view members = "") {
  exchange.responder->send({.status = passes ? 200 : 503,
                            .body = fmt::format(R"({{"status":"{}"{}{}}})", state, members,
                                                passes ? "" : R"(,"error":"unhealthy","error_type":"healthcheck")")});
}

}  // namespace

void report_health(const Exchange& exchange) {
  const EngineTotals totals = exchange.deployment.totals();
  const std::string counts = fmt::format(
      R"(,"waiting":{},"running":{},"kv_tokens_in_use":{},"kv_tokens":{},"steps":{},"preemptions":{})", totals.waiting,
      totals.running, totals.kv_tokens_in_use, totals.kv_tokens, totals.steps, totals.preemptions);
  const bool may_see_counts = exchange.deployment.api_keys.empty() || exchange.visit->key();
  const std::string_view state = state_of(exchange);
  answer_probe(exchange, state, state == "ok", may_see_counts ? counts : "");
}

void report_liveness(const Exchange& exchange) {
  const std::string_view state = state_of(exchange);
  answer_probe(exchange, state, state != "failed" && state != "stalled");
}

void report_readiness(const Exchange& exchange) {
  const std::string_view state = state_of(exchange);
  answer_probe(exchange, state, state == "ok");
}

void report_metrics(const Exchange& exchange) {
  exchange.responder->send({.content_type = "text/plain; version=0.0.4; charset=utf-8",
                            .body = exchange.deployment.telemetry.metrics.text(exchange.deployment)});
}

}  // namespace bolide::server
