// The ids of tool calls, in the shapes that templates demand.
#pragma once

#include <string>
#include <string_view>

#include "text/reply/syntax.h"

namespace bolide::reply {

// `number` counts the conversation's calls from 0.
std::string new_call_id(IdShape shape, std::string_view tool, int number);
// What a template is shown for an id from any source. It depends on the arguments alone, so prefixes stay cached.
std::string reshape_call_id(IdShape shape, std::string_view id, std::string_view tool, int number);

}  // namespace bolide::reply
