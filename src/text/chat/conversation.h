// Turns a Chat, and JSON in general, into a template's values.
#pragma once

#include <string_view>

#include "bolide/request.h"
#include "text/chat/value.h"

namespace bolide::jinja {

// Strings and keys are marked as the caller's. Fails with `code` and a message that begins with `what`.
Value value_from_json(std::string_view json, std::string_view what, ErrorCode code);

// Sets the variables that transformers gives a chat template, and the chat's own.
void add_conversation(Dict& variables, const Chat& chat);

}  // namespace bolide::jinja
