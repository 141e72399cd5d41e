// Reading the requests of completions and chat completions.
#pragma once

#include "server/exchange.h"
#include "server/fields.h"
#include "server/generation.h"

namespace bolide::server::openai {

struct Call {
  ServedModel model;
  Job job;
  bool include_usage = false;
  bool usage_in_every_event = false;
};

Call read_completion(const Exchange& exchange, const Field& body);
Call read_chat_completion(const Exchange& exchange, const Field& body);

// Reads what the route has not, and refuses whatever is left. The job's prompts and length must be set.
void read_common_fields(Fields& fields, Call& call);
// Accepts the fields that cannot change the output on any of OpenAI's routes.
void ignore_bookkeeping(Fields& fields);

}  // namespace bolide::server::openai
