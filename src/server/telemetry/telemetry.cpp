#include "server/telemetry/telemetry.h"

#include <cmath>

#include "core/log.h"
#include "server/http/identifiers.h"

namespace bolide::server {
namespace {

double rounded_ms(Seconds time) { return std::round(time.count() * 1e5) / 100; }

void log_request(const RequestRecord& record) {
  // Scrapers and pages ask every few seconds.
  const bool routine = record.route && (record.route->kind == RouteKind::probe ||
                                        (record.route->kind == RouteKind::query && record.status == 200));
  std::vector<LogField> fields = {{"id", record.id},
                                  {"route", record.path()},
                                  {"status", std::int64_t{record.status}},
                                  {"outcome", record.outcome()},
                                  {"total_ms", rounded_ms(record.ended - record.received)}};
  const std::string trace = record.trace ? hex_of(record.trace->trace) : "";
  if (record.trace) fields.push_back({"trace_id", trace});
  if (record.key) fields.push_back({"key_index", static_cast<std::int64_t>(*record.key)});
  if (record.metrics) fields.push_back({"model", record.model});
  if (record.finished) {
    fields.insert(fields.end(), {{"prompt_tokens", record.usage.prompt_tokens},
                                 {"cached_tokens", record.usage.cached_tokens},
                                 {"output_tokens", record.usage.output_tokens},
                                 {"queue_ms", rounded_ms(record.queued)}});
  }
  if (record.first_token) fields.push_back({"first_token_ms", rounded_ms(*record.first_token - record.received)});
  log_fields(routine ? LogLevel::debug : LogLevel::info, "request", fields);
}

}  // namespace

Telemetry::Telemetry(const TracerOptions& options) {
  if (!options.endpoint.empty()) tracer.emplace(options);
}

void Telemetry::report(const RequestRecord& record) {
  metrics.observe(record);
  log_request(record);
  if (record.trace) tracer->add(record);
}

}  // namespace bolide::server
