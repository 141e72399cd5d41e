// The request fields that completions and chat completions have in common.
#pragma once

#include "server/fields.h"
#include "server/generation.h"

namespace bolide::server::openai {

inline constexpr std::size_t kMaxChoices = 1024;

struct Call {
  Job job;
  bool include_usage = false;
};

// Reads what the route has not, and refuses whatever is left. The job's prompts must be set.
void read_common_fields(Fields& fields, Call& call);

}  // namespace bolide::server::openai
