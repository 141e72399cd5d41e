// JSON numbers under a schema's bounds, as sets of their spellings without an exponent.
#pragma once

#include <string>
#include <string_view>

#include "text/grammar/automaton.h"

namespace bolide::grammar {

// The shortest spelling without an exponent that reads back as `value`.
std::string plain_decimal(double value);

// These take such spellings, and do not check the form of what they read.
Automaton numbers_from(std::string_view least, Budget& budget);
Automaton numbers_up_to(std::string_view most, Budget& budget);
Automaton multiples_of(std::string_view divisor, Budget& budget);

}  // namespace bolide::grammar
