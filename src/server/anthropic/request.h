// Reading a request of the Messages API.
#pragma once

#include "server/fields.h"
#include "server/generation.h"

namespace bolide::server::anthropic {

// Reads all that the body has but the model, and refuses whatever is left.
Job read_job(Fields& fields, const ModelInfo& model);

}  // namespace bolide::server::anthropic
