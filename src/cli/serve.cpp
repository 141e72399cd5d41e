#include "cli/serve.h"

#include <algorithm>

#include "cli/terminal.h"
#include "core/error.h"
#include "core/log.h"
#include "server/routes.h"
#include "server/telemetry/telemetry.h"

namespace bolide::cli {
namespace {

struct NamedModel {
  std::string name;
  EngineOptions options;
};

// The revision and the adapters belong to the first model alone.
std::vector<NamedModel> models_of(const ServeOptions& options) {
  std::vector<NamedModel> models = {{options.name.empty() ? options.engine.model : options.name, options.engine}};
  for (const std::string& given : options.other_models) {
    const std::size_t equals = given.find('=');
    NamedModel model{given.substr(0, equals), options.engine};
    model.options.model = equals == given.npos ? given : given.substr(equals + 1);
    model.options.revision = EngineOptions().revision;
    model.options.adapters.clear();
    if (model.name.empty() || std::ranges::count(models, model.name, &NamedModel::name) > 0) {
      fail(ErrorCode::invalid_argument, "each model needs a name of its own, but found '{}': give --model NAME=MODEL",
           model.name);
    }
    models.push_back(std::move(model));
  }
  return models;
}

// An engine would take all that is free. Instead each gets what it needs itself, and an equal part of the rest.
void share_memory(std::vector<NamedModel>& models) {
  if (models.size() == 1 || models.front().options.kv_cache_tokens) return;
  std::vector<double> needs;
  DeviceInfo device;
  for (const NamedModel& model : models) {
    const std::optional<MemoryPlan> plan = inspect(model.options).plan;
    if (!plan) return;  // Loading it tells why.
    needs.push_back(static_cast<double>(plan->weight_bytes + plan->activation_bytes));
    device = plan->device;
  }
  const auto total = static_cast<double>(device.total_bytes);
  double spare = std::min(static_cast<double>(device.free_bytes), models.front().options.memory_fraction * total);
  for (const double need : needs) spare = std::max(spare - need, 0.0);
  for (std::size_t index = 0; index < models.size(); ++index) {
    models[index].options.memory_fraction = (needs[index] + spare / static_cast<double>(models.size())) / total;
  }
}

void serve(const ServeOptions& options) {
  std::vector<NamedModel> models = models_of(options);
  // Each of these outlives the last callbacks of those after it. A busy port fails before a long load.
  server::Telemetry telemetry(options.tracer);
  server::HttpServer http(options.http);
  server::Deployment deployment(options.deployment, telemetry);
  server::Routes routes(deployment);
  if (!http.is_on_loopback() && deployment.api_keys.empty()) {
    log(LogLevel::warning, "whoever can reach {} may use this server, since it has no --api-key", http.url());
  }

  std::string names;
  const auto load = [&] {
    share_memory(models);
    for (const NamedModel& model : models) {
      deployment.add_model(model.name, model.options);
      names.append(names.empty() ? "" : ", ") += model.name;
    }
    deployment.loaded = true;
  };
  http.run(routes, load, [&] { print(fmt::format("Serving {} on {}\n", names, http.url())); });
  if (deployment.has_failed()) fail(ErrorCode::device, "the server has stopped because the device failed");
}

}  // namespace

int run_serve(ServeOptions options) {
  options.engine.max_prompt_tokens = options.deployment.limits.max_input_tokens;
  if (options.json_logs) {
    log_as_json();
    options.engine.on_download = [](const DownloadProgress& progress) {
      if (progress.received_bytes == progress.total_bytes) log(LogLevel::info, "downloaded {}", progress.file);
    };
  }
  for (const std::string& notice : options.notices) log(LogLevel::info, "{}", notice);
  try {
    serve(options);
  } catch (const std::exception& error) {
    if (!options.json_logs) throw;
    log(LogLevel::error, "{}", error.what());
    return EXIT_FAILURE;
  }
  return EXIT_SUCCESS;
}

}  // namespace bolide::cli
