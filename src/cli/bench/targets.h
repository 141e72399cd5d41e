// What a workload can run on.
#pragma once

#include <memory>
#include <string>

#include "bolide/engine.h"
#include "cli/bench/workload.h"

namespace bolide::cli {

std::unique_ptr<Target> engine_target(Engine& engine);

// Any server with OpenAI's streamed completions. `url` may end before or after /v1, or with the whole route.
std::unique_ptr<Target> url_target(std::string url, const std::string& model, const std::string& api_key);

}  // namespace bolide::cli
