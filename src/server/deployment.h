// What a server offers, and to whom. Models are added while it loads; after that they do not change.
#pragma once

#include <atomic>
#include <chrono>
#include <list>
#include <mutex>
#include <string>

#include "bolide/engine.h"
#include "server/deployment_options.h"
#include "server/keys.h"

namespace bolide::server {

class ModelMetrics;
struct Telemetry;

struct HostedModel {
  HostedModel(std::string name, const EngineOptions& options, Telemetry& telemetry);

  // Notes the engine's progress. For one thread only.
  void watch(std::chrono::duration<double> stall_timeout);

  const std::string name;
  std::int64_t loaded_at = 0;  // Unix time.
  std::atomic<std::int64_t> open_requests = 0;
  std::atomic<bool> stalled = false;
  std::int64_t progress = 0;
  std::chrono::steady_clock::time_point progressed_at = std::chrono::steady_clock::now();
  ModelMetrics* metrics = nullptr;
  Engine engine;  // Last, because its last callbacks use the rest.
};

// Summed over the models.
struct EngineTotals {
  std::int64_t waiting = 0;
  std::int64_t running = 0;
  std::int64_t kv_tokens_in_use = 0;
  std::int64_t kv_tokens = 0;
  std::int64_t steps = 0;
  std::int64_t preemptions = 0;
};

struct Deployment {
  Deployment(const DeploymentOptions& options, Telemetry& telemetry);

  void add_model(std::string name, const EngineOptions& options);
  // Whether any model's device has.
  bool has_failed() const;
  EngineTotals totals() const;

  const RequestLimits limits;
  const Keys api_keys;
  const Keys admin_keys;
  const std::chrono::duration<double> stall_timeout;
  Telemetry& telemetry;
  std::mutex changing_adapters;
  std::atomic<bool> loaded = false;  // Until then, only the thread that loads may look at the models.
  std::list<HostedModel> models;
};

}  // namespace bolide::server
