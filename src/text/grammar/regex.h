// The texts that a regular expression matches.
#pragma once

#include <string_view>

#include "text/grammar/automaton.h"

namespace bolide::grammar {

enum class Match { whole_text, anywhere };

Automaton regex_automaton(std::string_view regex, Match match, Budget& budget);

}  // namespace bolide::grammar
