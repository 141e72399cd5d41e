// Start-up. The device opens while the checkpoint is parsed, and the tokenizer loads beside both and the weights.
#pragma once

#include <memory>

#include "bolide/inspect.h"
#include "bolide/options.h"
#include "engine/text_model.h"
#include "engine/validator.h"
#include "runtime/runner.h"

namespace bolide {

struct LoadedModel {
  std::unique_ptr<Device> device;
  std::unique_ptr<Runner> runner;
  TextModel text;
  Validator validator;
  MemoryPlan memory;
  int resident_pages = 0;
};

LoadedModel load(const EngineOptions& options);

}  // namespace bolide
