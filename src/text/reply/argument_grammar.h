// The grammar of one tool's arguments, as the model's format writes them.
#pragma once

#include <string>

#include "text/reply/grammar_builder.h"

namespace bolide::reply {

// Such a tool then takes any object.
void drop_unenforceable_schemas(Tools& tools);

// Where a format writes strings as they are, only those that the schema leaves free or lists are written so. Every
// other value is JSON, and the tool's types are changed to tell the parser.
std::string arguments_grammar(GrammarBuilder& builder, const CallSyntax& syntax, const std::string& name, Tool& tool);

}  // namespace bolide::reply
