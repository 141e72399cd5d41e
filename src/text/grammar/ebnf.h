// Every kind of OutputFormat as one grammar in XGrammar's EBNF. Its `after` is left to the matcher.
#pragma once

#include <string>
#include <string_view>

#include "bolide/request.h"

namespace bolide {

struct Ebnf {
  std::string text;
  std::string root;
};

// The format's texts are valid UTF-8. Fails with invalid_argument or unsupported, but does not parse a given grammar.
Ebnf to_ebnf(const OutputFormat& format);

// Matches exactly this text.
std::string ebnf_literal(std::string_view text);

}  // namespace bolide
