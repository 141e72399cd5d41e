#include "server/deployment.h"

#include <algorithm>
#include <ctime>

#include "core/log.h"
#include "server/telemetry/telemetry.h"

namespace bolide::server {

HostedModel::HostedModel(std::string name, const EngineOptions& options, Telemetry& telemetry)
    : name(std::move(name)), engine(options) {
  loaded_at = std::time(nullptr);
  metrics = &telemetry.metrics.add_model(this->name, engine);
}

void HostedModel::watch(std::chrono::duration<double> stall_timeout) {
  const EngineStats stats = engine.stats();
  const auto now = std::chrono::steady_clock::now();
  const bool advanced = std::exchange(progress, stats.progress) != stats.progress;
  if (advanced) metrics->observe_steps(engine.recent_steps());
  if (advanced || stats.waiting + stats.running == 0) progressed_at = now;
  const bool is_stalled = now - progressed_at > stall_timeout;
  if (!stalled.exchange(is_stalled) && is_stalled) {
    log(LogLevel::error, "{} has requests, but has finished no step for {} s", name, stall_timeout.count());
  }
}

Deployment::Deployment(const DeploymentOptions& options, Telemetry& telemetry)
    : limits(options.limits),
      api_keys(options.api_keys),
      admin_keys(options.admin_keys),
      stall_timeout(options.stall_timeout_seconds),
      telemetry(telemetry) {}

void Deployment::add_model(std::string name, const EngineOptions& options) {
  models.emplace_back(std::move(name), options, telemetry);
}

bool Deployment::has_failed() const {
  return std::ranges::any_of(models, [](const HostedModel& model) { return model.engine.stats().failed; });
}

EngineTotals Deployment::totals() const {
  EngineTotals totals;
  for (const HostedModel& model : models) {
    const EngineStats stats = model.engine.stats();
    totals.waiting += stats.waiting;
    totals.running += stats.running;
    totals.kv_tokens_in_use += stats.kv_tokens_in_use;
    totals.kv_tokens += model.engine.memory_plan().kv_cache_tokens;
    totals.steps += stats.steps;
    totals.preemptions += stats.preemptions;
  }
  return totals;
}

}  // namespace bolide::server
