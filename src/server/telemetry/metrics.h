// Prometheus metrics: Bolide's own, TGI's, and those that gateways route by. Any thread may call any method, except
// that one thread observes a model's steps. Labels never hold a client's text, so their number is bounded.
#pragma once

#include <list>
#include <memory>
#include <span>
#include <string>

#include "bolide/engine.h"
#include "server/telemetry/record.h"

namespace prometheus {
class Registry;
}

namespace bolide::server {

class ModelMetrics {
 public:
  ModelMetrics(prometheus::Registry& registry, const std::string& name, const Engine& engine);
  ~ModelMetrics();

  void observe_first_token(Seconds wait);
  void observe_token_gap(Seconds gap);
  void observe_success(const RequestRecord& record);
  // Skips the steps that it has seen.
  void observe_steps(std::span<const StepStats> steps);

 private:
  struct Instruments;
  std::unique_ptr<Instruments> instruments_;
  std::int64_t next_step_ = 0;
};

class Metrics {
 public:
  Metrics();
  ~Metrics();

  // For the thread that loads.
  ModelMetrics& add_model(const std::string& name, const Engine& engine);
  void observe(const RequestRecord& record);
  // The text format, with the models' present state.
  std::string text(const Deployment& deployment) const;

 private:
  struct Instruments;
  std::unique_ptr<Instruments> instruments_;
  std::list<ModelMetrics> models_;
};

}  // namespace bolide::server
