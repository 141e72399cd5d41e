// Times a made-up step.
#pragma once

#include "bolide/inspect.h"
#include "decoding/controls.h"
#include "engine/adapters/cache.h"
#include "runtime/runner.h"

namespace bolide {

// Overwrites the cache. Fails with invalid_argument if the mix exceeds a limit of the step, the context or the cache.
StepProfile profile_mix(Runner& runner, const ModelInfo& model, const StepMix& mix, AdapterCache& cache, Choice choice,
                        const Controls* controls);

}  // namespace bolide
