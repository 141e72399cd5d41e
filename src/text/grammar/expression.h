// The syntax of regular expressions: ECMAScript's, which JSON Schema prescribes, with Python's spellings beside it.
#pragma once

#include <string_view>
#include <vector>

#include "text/grammar/automaton.h"

namespace bolide::grammar {

struct Expression {
  enum class Kind { characters, sequence, alternatives, repeat, text_start, text_end };
  static constexpr int kUnbounded = -1;

  Kind kind = Kind::sequence;
  CharacterSet characters;  // Normalized.
  std::vector<Expression> children;
  int least = 0;
  int most = 0;
};

// The text is valid UTF-8. What is not regular, such as a backreference, is refused by name.
Expression parse_expression(std::string_view text);

}  // namespace bolide::grammar
