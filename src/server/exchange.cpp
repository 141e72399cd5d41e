#include "server/exchange.h"

#include <algorithm>

#include "core/error.h"
#include "server/deployment.h"
#include "server/visit.h"

namespace bolide::server {
namespace {

// What clients send when their user named no model.
constexpr std::string_view kPlaceholders[] = {"", "tgi", "dummy"};
constexpr std::size_t kLongestModelNameShown = 200;

ServedModel served(const Exchange& exchange, HostedModel& host, const std::string& adapter = "") {
  return {.engine = host.engine,
          .limits = exchange.deployment.limits,
          .name = adapter.empty() ? host.name : adapter,
          .adapter = adapter,
          .loaded_at = host.loaded_at,
          .host = host,
          .visit = exchange.visit};
}

std::optional<ServedModel> find_adapter(const Exchange& exchange, std::string_view name) {
  for (HostedModel& host : exchange.deployment.models) {
    for (const AdapterInfo& adapter : host.engine.adapters()) {
      if (adapter.name == name) return served(exchange, host, adapter.name);
    }
  }
  return std::nullopt;
}

[[noreturn]] void refuse_name(std::string field, std::string_view kind, std::string_view name) {
  throw FieldError(ErrorCode::not_found, std::move(field),
                   fmt::format("there is no {} '{}': /v1/models lists those that there are", kind,
                               name.substr(0, kLongestModelNameShown)));
}

}  // namespace

ServedModel Exchange::model(std::string_view name) const {
  std::list<HostedModel>& hosts = deployment.models;
  if (const auto host = std::ranges::find(hosts, name, &HostedModel::name); host != hosts.end()) {
    return served(*this, *host);
  }
  if (hosts.size() > 1 || hosts.front().engine.memory_plan().adapter_bytes > 0) {
    if (auto found = find_adapter(*this, name)) return *found;
    if (std::ranges::count(kPlaceholders, name) == 0) refuse_name("model", "model", name);
  }
  return served(*this, hosts.front());
}

ServedModel Exchange::adapter(std::string_view name) const {
  if (auto found = find_adapter(*this, name)) return *found;
  refuse_name("adapter_id", "adapter", name);
}

std::vector<ServedModel> Exchange::models() const {
  std::vector<ServedModel> all;
  for (HostedModel& host : deployment.models) {
    all.push_back(served(*this, host));
    for (const AdapterInfo& adapter : host.engine.adapters()) all.push_back(served(*this, host, adapter.name));
  }
  return all;
}

RequestId ServedModel::submit(Request request, OutputCallback on_output) const {
  if (request.format && limits.refuses_grammars) {
    fail(ErrorCode::unsupported, "this server was started with --disable-grammar-support");
  }
  if (auto& watermark = request.sampling.watermark) {
    watermark->gamma = limits.watermark_gamma.value_or(watermark->gamma);
    watermark->delta = limits.watermark_delta.value_or(watermark->delta);
  }
  request.adapter = adapter;
  if (const auto key = visit->key()) request.cache_salt = fmt::format("{} {}", *key, request.cache_salt);
  return visit->submit(*this, std::move(request), std::move(on_output));
}

}  // namespace bolide::server
