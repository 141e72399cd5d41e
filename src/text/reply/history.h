// Puts the reasoning, calls and results of earlier turns into the form that a model's template takes.
#pragma once

#include <vector>

#include "bolide/request.h"
#include "text/reply/syntax.h"

namespace bolide::reply {

// The messages are in OpenAI's shape. Returns the number of calls in them.
int adapt_history(std::vector<Message>& messages, const CallSyntax& syntax);

}  // namespace bolide::reply
