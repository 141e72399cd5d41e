// The syntax tree of a template. Its height is limited, so it may be walked recursively.
#pragma once

#include <string_view>
#include <vector>

#include "text/chat/operators.h"
#include "text/chat/value.h"

namespace bolide::jinja {

// The comments list a node's children. A part that was left out is a node of type `absent`.
enum class Syntax {
  absent,
  // Expressions.
  constant,
  variable,
  list,
  tuple,
  dict,          // key, value, key, value...
  attribute,     // subject
  item,          // subject, key
  slice,         // subject, start, stop, step
  call,          // callee, arguments...
  filter,        // subject, arguments...
  test,          // subject, arguments...
  named,         // An argument or a parameter: its value or default.
  spread,        // *argument
  spread_named,  // **argument
  negative,      // operand
  positive,      // operand
  negation,      // operand
  all,           // operands of `and`
  any,           // operands of `or`
  arithmetic,    // operands, with `operators` between them
  comparison,    // operands, with `operators` between them
  conditional,   // value, condition, alternative
  capture,       // A block, whose output is the value.
  macro,         // block, parameters...; called `value`
  // Statements. An expression in a block is printed.
  block,       // statements
  branch,      // condition, block, condition, block..., and perhaps a last block
  loop,        // target, items, condition, block, block for `else`
  assignment,  // target, value
  with,        // block, target, value, target, value...
  loop_break,
  loop_continue,
};

struct Node {
  Syntax type = Syntax::absent;
  int line = 0;
  int height = 0;
  // The constant, or the name of a variable, attribute, filter, test, argument or macro.
  Value value;
  std::vector<Node> children;
  std::vector<Operator> operators;
};

// Returns a block. An error's message begins with its line.
Node parse(std::string_view source);

}  // namespace bolide::jinja
