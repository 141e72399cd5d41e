// The `serve` command.
#pragma once

#include <string>
#include <vector>

#include "bolide/options.h"
#include "server/deployment_options.h"
#include "server/http/server.h"
#include "server/telemetry/tracer_options.h"

namespace bolide::cli {

struct ServeOptions {
  EngineOptions engine;
  std::string name;                       // The model as it was given if empty.
  std::vector<std::string> other_models;  // Each is MODEL or NAME=MODEL.
  server::HttpOptions http;
  server::DeploymentOptions deployment;
  server::TracerOptions tracer;
  bool json_logs = false;
  std::vector<std::string> notices;  // To be logged.
};

// Returns the exit status, or throws.
int run_serve(ServeOptions options);

}  // namespace bolide::cli
