#include "text/chat/operators.h"

#include <algorithm>
#include <cmath>

#include "core/error.h"
#include "text/chat/printing.h"

namespace bolide::jinja {
namespace {

// Far enough inside Integer's range that a result estimated in floating point cannot overflow.
constexpr double kMaxInteger = 1e37;

double calculate_real(Operator operation, double left, double right) {
  switch (operation) {
    case Operator::add: return left + right;
    case Operator::subtract: return left - right;
    case Operator::multiply: return left * right;
    case Operator::power:
      if (left == 0 && right < 0) break;
      return std::pow(left, right);
    default:
      if (right == 0) break;
      if (operation == Operator::divide) return left / right;
      double rest = std::fmod(left, right);
      if (rest != 0 && (rest < 0) != (right < 0)) rest += right;
      return operation == Operator::modulo ? std::copysign(rest, right) : std::round((left - rest) / right);
  }
  fail(ErrorCode::invalid_argument, "division by zero");
}

Integer calculate_integer(Operator operation, Integer left, Integer right) {
  switch (operation) {
    case Operator::add: return left + right;
    case Operator::subtract: return left - right;
    case Operator::multiply: return left * right;
    case Operator::power: {
      if (right == 0) return 1;
      const Integer root = calculate_integer(operation, left, right / 2);
      return root * root * (right % 2 ? left : 1);
    }
    default:
      const Integer quotient = left / right - (left % right != 0 && (left < 0) != (right < 0));
      return operation == Operator::modulo ? left - quotient * right : quotient;
  }
}

Value repeat(const Value& sequence, const Value& count) {
  Value result = sequence.is_string() ? Value::string("") : Value::list({}, sequence.kind());
  for (Integer i = count.as_integer(); i > 0 && sequence.truth(); --i) {
    sequence.is_string() ? result.append(sequence.text(), sequence.kind()) : result.append(sequence.items());
  }
  return result;
}

Value add_strings(Value left, const Value& right) {
  if (left.is(Kind::markup) && right.is(Kind::string)) {
    left.append(escape_html(right.text()), Kind::markup);
  } else {
    if (left.is(Kind::string) && right.is(Kind::markup)) left = Value::string(escape_html(left.text()));
    left.append(right.text(), right.kind());
  }
  return left;
}

bool contains(const Value& container, const Value& item) {
  if (container.is_string()) return find_text(container.view(), item.view()) != std::string_view::npos;
  if (container.is(Kind::dict)) {
    if (item.is(Kind::list) || item.is(Kind::dict)) item.fail_expecting("a key");
    return container.members().find(item) != nullptr;
  }
  const Value items = container.iterate();
  return std::ranges::any_of(items.items(), [&](const Value& other) { return equal(item, other); });
}

}  // namespace

Integer checked_integer(double number) {
  if (std::abs(number) > kMaxInteger) fail(ErrorCode::unsupported, "integers beyond {} are not supported", kMaxInteger);
  return static_cast<Integer>(number);
}

Value calculate(Operator operation, Value left, const Value& right) {
  const auto is_sequence = [](const Value& value) {
    return value.is_string() || value.is(Kind::list) || value.is(Kind::tuple);
  };
  if (operation == Operator::concatenate) {
    left = to_string(left);
    left.append(to_string(right).text(), Kind::string);
    return left;
  }
  if (operation == Operator::add && is_sequence(left)) {
    if (left.is_string()) return add_strings(std::move(left), right);
    if (left.kind() != right.kind()) right.fail_expecting(left.type_name());
    left.append(right.items());
    return left;
  }
  if (operation == Operator::multiply && is_sequence(left)) return repeat(left, right);
  if (operation == Operator::multiply && is_sequence(right)) return repeat(right, left);
  if (operation == Operator::modulo && left.is_string()) {
    return Value::string(format_percent(left.text(), right.is(Kind::tuple) ? right.items() : Items{right}));
  }
  const double estimate = calculate_real(operation, left.as_real(), right.as_real());
  if (!left.is_integer() || !right.is_integer() || operation == Operator::divide ||
      (operation == Operator::power && right.as_integer() < 0)) {
    return Value::real(estimate);
  }
  checked_integer(estimate);
  return Value::integer(calculate_integer(operation, left.as_integer(), right.as_integer()));
}

bool compare(Operator operation, const Value& left, const Value& right) {
  switch (operation) {
    case Operator::equal: return equal(left, right);
    case Operator::not_equal: return !equal(left, right);
    case Operator::less: return less(left, right);
    case Operator::less_equal: return less(left, right) || equal(left, right);
    case Operator::greater: return less(right, left);
    case Operator::greater_equal: return less(right, left) || equal(left, right);
    default: return contains(right, left) == (operation == Operator::in);
  }
}

Value find_item(const Value& container, const Value& key) {
  if (container.is(Kind::dict)) {
    if (const Value* found = container.members().find(key)) return *found;
  } else if (key.is_integer() && (container.is_string() || container.is_indexed())) {
    const Integer length = container.length(), index = key.as_integer() + (key.as_integer() < 0 ? length : 0);
    if (index < 0 || index >= length) return {};
    if (container.is_indexed()) return container.items()[index];
    const Character character = character_at(container.view(), offset_of_character(container.view(), index));
    return Value::string(container.text().slice(character.begin, character.end), container.kind());
  }
  return Value::undefined(key);
}

Value slice(const Value& sequence, const Value& start, const Value& stop, const Value& step) {
  if (!sequence.is_string() && !sequence.is_indexed()) sequence.fail_expecting("a string or a list to slice");
  const Integer length = sequence.length(), stride = step.is(Kind::none) ? 1 : step.as_integer();
  if (stride == 0) fail(ErrorCode::invalid_argument, "a slice's step cannot be zero");
  const Integer lowest = stride > 0 ? 0 : -1, highest = length + lowest;
  const auto position = [&](const Value& bound, Integer otherwise) {
    if (bound.is(Kind::none)) return otherwise;
    return std::clamp(bound.as_integer() + (bound.as_integer() < 0 ? length : 0), lowest, highest);
  };
  const Integer begin = position(start, stride > 0 ? lowest : highest);
  const Integer end = position(stop, stride > 0 ? highest : lowest);

  if (sequence.is_string() && stride == 1) {
    const std::string_view view = sequence.view();
    return Value::string(sequence.text().slice(offset_of_character(view, begin), offset_of_character(view, end)),
                         sequence.kind());
  }
  const Value all = sequence.iterate();
  Items items;
  for (Integer i = begin; stride > 0 ? i < end : i > end; i += stride) items.push_back(all.items()[i]);
  if (sequence.is_indexed()) return Value::list(std::move(items), sequence.kind());
  Text text;
  for (const Value& character : items) text.append(character.text());
  return Value::string(std::move(text), sequence.kind());
}

}  // namespace bolide::jinja
