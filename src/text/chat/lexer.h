// Splits a template into tokens, removing white space as Jinja does with trim_blocks and lstrip_blocks.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "bolide/error.h"

namespace bolide::jinja {

struct Lexeme {
  // Tag delimiters are symbols, spelled without their signs. A string's text has its escapes resolved.
  enum class Type { text, symbol, name, string, integer, real, end };

  Type type;
  std::string text;
  int line;
};

// The last lexeme is an `end`.
std::vector<Lexeme> tokenize(std::string_view source);

[[noreturn]] void fail_at(int line, ErrorCode code, std::string_view message);

}  // namespace bolide::jinja
