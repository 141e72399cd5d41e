#include "server/telemetry/otlp.h"

#include <fmt/core.h>

#include "server/http/identifiers.h"

namespace bolide::server {
namespace {

// Field numbers and enumerators of opentelemetry/proto/trace/v1/trace.proto and the files that it uses.
enum SpanField {
  trace_id = 1,
  span_id = 2,
  parent_id = 4,
  span_name,
  kind,
  start_time,
  end_time,
  attribute,
  status = 15
};
constexpr int kKey = 1, kValue = 2, kStringValue = 1, kIntegerValue = 3;
constexpr int kResourceSpans = 1, kResource = 1, kResourceAttribute = 1, kScopeSpans = 2, kScope = 1, kScopeName = 1;
constexpr int kSpan = 2, kStatusCode = 3;
constexpr int kInternalKind = 1, kServerKind = 2, kErrorStatus = 2;

std::string varint(std::uint64_t value) {
  std::string bytes;
  for (; value >= 0x80; value >>= 7) bytes += static_cast<char>(value | 0x80);
  return bytes += static_cast<char>(value);
}

std::string integer_field(int number, std::int64_t value) { return varint(number << 3) + varint(value); }

std::string bytes_field(int number, std::string_view bytes) {
  return (varint(number << 3 | 2) + varint(bytes.size())).append(bytes);
}

std::string fixed_field(int number, std::uint64_t value) {
  std::string bytes = varint(number << 3 | 1);
  for (int shift = 0; shift < 64; shift += 8) bytes += static_cast<char>(value >> shift);
  return bytes;
}

std::string key_value(std::string_view key, std::string_view text) {
  return bytes_field(kKey, key) + bytes_field(kValue, bytes_field(kStringValue, text));
}

std::string key_value(std::string_view key, std::int64_t value) {
  return bytes_field(kKey, key) + bytes_field(kValue, integer_field(kIntegerValue, value));
}

std::string attributes_of(const RequestRecord& record) {
  std::string fields;
  const auto add = [&](std::string_view key, const auto& value) {
    fields += bytes_field(SpanField::attribute, key_value(key, value));
  };
  add("http.request.method", record.route->method);
  add("http.route", record.route->path);
  add("http.response.status_code", record.status);
  add("bolide.request_id", record.id);
  add("bolide.outcome", record.outcome());
  if (record.metrics) add("gen_ai.request.model", record.model);
  if (record.finished) {
    add("gen_ai.usage.input_tokens", record.usage.prompt_tokens);
    add("gen_ai.usage.cache_read.input_tokens", record.usage.cached_tokens);
    add("gen_ai.usage.output_tokens", record.usage.output_tokens);
  }
  return fields;
}

}  // namespace

std::string encode_spans(const RequestRecord& record) {
  const auto clock_offset = std::chrono::system_clock::now().time_since_epoch() - Clock::now().time_since_epoch();
  const auto unix_nanoseconds = [&](Clock::time_point time) {
    return std::chrono::nanoseconds(time.time_since_epoch() + clock_offset).count();
  };
  const auto span = [&](const Phase& phase, std::string_view id, std::string_view parent, const std::string& rest) {
    return bytes_field(kSpan, bytes_field(SpanField::trace_id, record.trace->trace) +
                                  bytes_field(SpanField::span_id, id) + bytes_field(SpanField::parent_id, parent) +
                                  bytes_field(SpanField::span_name, phase.name) +
                                  fixed_field(SpanField::start_time, unix_nanoseconds(phase.start)) +
                                  fixed_field(SpanField::end_time, unix_nanoseconds(phase.end)) + rest);
  };

  std::string details = integer_field(SpanField::kind, kServerKind) + attributes_of(record);
  if (record.outcome() == "generation" || record.status >= 500) {
    details += bytes_field(SpanField::status, integer_field(kStatusCode, kErrorStatus));
  }
  const std::string id = random_bytes(8), name = fmt::format("{} {}", record.route->method, record.route->path);
  const Clock::time_point end = std::max(record.ended, record.finished.value_or(record.ended));
  std::string spans = span({name, record.received, end}, id, record.trace->parent, details);
  for (const Phase& phase : record.phases()) {
    spans += span(phase, random_bytes(8), id, integer_field(SpanField::kind, kInternalKind));
  }
  return spans;
}

std::string encode_export(std::string_view service_name, std::string_view spans) {
  const std::string resource = bytes_field(kResourceAttribute, key_value("service.name", service_name));
  const std::string scope_spans = bytes_field(kScope, bytes_field(kScopeName, "bolide")).append(spans);
  return bytes_field(kResourceSpans, bytes_field(kResource, resource) + bytes_field(kScopeSpans, scope_spans));
}

}  // namespace bolide::server
