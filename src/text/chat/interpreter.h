// Runs a parsed template. The tree is only read, so many threads may render it at once.
#pragma once

#include <chrono>

#include "text/chat/syntax.h"

namespace bolide::jinja {

// An error's message begins with its line.
Text render(const Node& root, const Dict& variables, std::chrono::system_clock::time_point now);

}  // namespace bolide::jinja
