// From a checkpoint and a device to a program and the size of its cache. Nothing here allocates or reads weights.
#pragma once

#include <cstdint>

#include "bolide/inspect.h"
#include "bolide/options.h"
#include "models/registry.h"
#include "runtime/program.h"

namespace bolide {

struct Layout {
  Program program;
  MemoryPlan memory;
  std::int64_t max_context = 0;
  CachePages pages;
  int resident_pages = 0;  // See PoolOptions.
};

bool wants_adapters(const EngineOptions& options);
DType dtype_for(const Checkpoint& checkpoint, const EngineOptions& options);
Model build_for(const Checkpoint& checkpoint, const Target& target, const EngineOptions& options);
// Without the facts about text, and with the model's own context.
ModelInfo describe(const Model& model, DType dtype);

// Fails with out_of_memory if the model does not fit in what the device has free.
Layout plan_layout(const Model& model, const Target& target, const DeviceInfo& device, const EngineOptions& options);

}  // namespace bolide
