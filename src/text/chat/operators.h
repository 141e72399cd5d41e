// Python's operators, subscripts and slices.
#pragma once

#include "text/chat/value.h"

namespace bolide::jinja {

enum class Operator {
  add,
  subtract,
  multiply,
  divide,
  floor_divide,
  modulo,
  power,
  concatenate,
  equal,
  not_equal,
  less,
  less_equal,
  greater,
  greater_equal,
  in,
  not_in,
};

// Truncates, or fails if the number is too large.
Integer checked_integer(double number);
// Extends `left` in place if nothing shares it.
Value calculate(Operator operation, Value left, const Value& right);
bool compare(Operator operation, const Value& left, const Value& right);

// Undefined if there is no such item. Attributes are not consulted.
Value find_item(const Value& container, const Value& key);
// A bound that is absent is none.
Value slice(const Value& sequence, const Value& start, const Value& stop, const Value& step);

}  // namespace bolide::jinja
