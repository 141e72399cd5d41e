// From a JSON Schema to rules. Every text that they match is valid under the schema; docs/structured-output.md lists
// the valid texts that they leave out.
#pragma once

#include <string_view>

#include "text/grammar/json_rules.h"

namespace bolide::grammar {

Rule add_schema(std::string_view text, Rules& rules, JsonRules& json, Budget& budget);

}  // namespace bolide::grammar
