// The executor's settings, from the user's options and the device.
#pragma once

#include "bolide/options.h"
#include "executor/executor.h"

namespace bolide {

ExecutorOptions executor_options(Runner& runner, const EngineOptions& options, int resident_pages);

}  // namespace bolide
