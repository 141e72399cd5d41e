// The grammar that holds a reply to its plan, and to the caller's own format. Reasoning stays free.
#pragma once

#include <optional>

#include "bolide/request.h"
#include "text/reply/plan.h"

namespace bolide::reply {

// Replaces `format`, if there is anything to enforce. With both tools and a format, the reply is either calls or
// content in that format. The plan learns how the grammar has the model write each parameter.
void constrain(Plan& plan, std::optional<OutputFormat>& format);

}  // namespace bolide::reply
