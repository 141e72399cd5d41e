// Checks that need no model, for refusing bad values before one is downloaded. An Engine makes them too.
#pragma once

#include "bolide/options.h"
#include "bolide/request.h"

namespace bolide {

// Both fail with invalid_argument for a value that is wrong whatever the model.
void check_options(const EngineOptions& options);
// The prompt is not looked at.
void check_request(const Request& request);

}  // namespace bolide
