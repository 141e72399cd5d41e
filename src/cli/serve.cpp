#include <fmt/core.h>

#include <ctime>

#include "bolide/engine.h"
#include "cli/commands.h"
#include "cli/terminal.h"
#include "server/routes.h"

namespace bolide::cli {

int run_serve(const ServeOptions& options) {
  // First, so that a busy port fails before a long load, and so that it outlives the Engine's last callbacks.
  server::HttpServer http(options.http);
  Engine engine(options.engine);
  const std::string& name = options.name.empty() ? options.engine.model : options.name;
  server::Routes routes({.engine = engine, .limits = options.limits, .name = name, .loaded_at = std::time(nullptr)});
  http.run(routes, [&] { print(fmt::format("Serving {} on {}\n", name, http.url())); });
  return 0;
}

}  // namespace bolide::cli
