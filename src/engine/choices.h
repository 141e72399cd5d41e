// A request's `n`, `best_of` and `beams`: their checks, the jobs that they become, and the way back to one callback.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "bolide/engine.h"
#include "engine/stream.h"
#include "executor/search.h"
#include "weights/generation_config.h"

namespace bolide {

// All that can be checked without a model.
void check_choices(const Request& request);

// Without its `is_stopped`. Null if the request, with the checkpoint's defaults, has no beams.
std::shared_ptr<SearchOptions> search_for(const Request& request, const GenerationConfig& defaults, int vocabulary);

// The ids that a request takes, from its own on.
int ids_for(const Request& request);

using StreamMaker = std::function<std::shared_ptr<Stream>(const Job&, OutputCallback)>;

// A job for each sample, or one for all beams. `job` has the request's id, and no recipient.
std::vector<Job> jobs_for(Job job, const Request& request, const StreamContext& context, const StreamMaker& make_stream,
                          OutputCallback on_output);

}  // namespace bolide
