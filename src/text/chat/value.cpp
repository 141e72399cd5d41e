#include "text/chat/value.h"

#include <algorithm>
#include <array>

#include "core/error.h"

namespace bolide::jinja {
namespace {

constexpr int kMaxValueDepth = 256;
constexpr std::size_t kMaxWeight = 2 * kMaxTextBytes;
constexpr std::size_t kUnindexedEntries = 8;

}  // namespace

// Out of line, because inlining the reference counts into every built-in doubles the time to compile.
Value::Value(const Value&) = default;
Value::Value(Value&&) noexcept = default;
Value& Value::operator=(const Value&) = default;
Value& Value::operator=(Value&&) noexcept = default;
Value::~Value() = default;

Value::Value(Kind kind, std::shared_ptr<void> contents) : kind_(kind), contents_(std::move(contents)) {}

Value Value::undefined(const Value& name) { return {Kind::undefined, name.is_string() ? name.contents_ : nullptr}; }

Value Value::none() { return {Kind::none, nullptr}; }

Value Value::boolean(bool value) {
  Value result = integer(value);
  result.kind_ = Kind::boolean;
  return result;
}

Value Value::integer(Integer value) {
  Value result(Kind::integer, nullptr);
  result.integer_ = value;
  return result;
}

Value Value::real(double value) {
  Value result(Kind::real, nullptr);
  result.real_ = value;
  return result;
}

Value Value::string(Text text, Kind kind) {
  Value result(kind, std::make_shared<Text>(std::move(text)));
  result.weight_ += result.text().size();
  return result;
}

Value Value::string(std::string_view text) { return string(Text(text)); }

Value Value::list(Items items, Kind kind) {
  check_item_count(items.size());
  Value result(kind, std::make_shared<Items>(std::move(items)));
  for (const Value& item : result.items()) result.account_for(item);
  return result;
}

Value Value::pair(const Value& first, const Value& second) { return list({first, second}, Kind::tuple); }

Value Value::dict(Dict members) {
  Value result(Kind::dict, std::make_shared<Dict>(std::move(members)));
  for (const auto& [key, value] : result.members().entries()) {
    result.account_for(key);
    result.account_for(value);
  }
  return result;
}

Value Value::object(std::shared_ptr<Object> object, const Value& held) {
  Value result(Kind::object, std::move(object));
  result.account_for(held);
  result.weight_ = kOwnWeight;
  return result;
}

void Value::account_for(const Value& member) {
  depth_ = std::max<int>(depth_, member.depth_ + 1);
  weight_ += member.weight_;
  if (depth_ > kMaxValueDepth) {
    fail(ErrorCode::invalid_argument, "a value exceeds the limit of {} levels of nesting", kMaxValueDepth);
  }
  if (weight_ > kMaxWeight) fail(ErrorCode::invalid_argument, "a value exceeds the limit of {} bytes", kMaxWeight);
}

void Value::append(const Text& tail, Kind kind) {
  if (is_shared()) contents_ = std::make_shared<Text>(text());
  static_cast<Text*>(contents_.get())->append(tail);
  weight_ += tail.size();
  kind_ = kind;
}

void Value::append(const Items& tail) {
  check_item_count(items().size() + tail.size());
  if (is_shared()) contents_ = std::make_shared<Items>(items());
  for (const Value& item : tail) {
    account_for(item);
    static_cast<Items*>(contents_.get())->push_back(item);
  }
}

Integer Value::as_integer() const {
  if (!is_integer()) fail_expecting("an integer");
  return integer_;
}

double Value::as_real() const {
  if (!is_number()) fail_expecting("a number");
  return is(Kind::real) ? real_ : static_cast<double>(integer_);
}

const Text& Value::text() const {
  if (!is_string()) fail_expecting("a string");
  return *static_cast<const Text*>(contents_.get());
}

const Items& Value::items() const {
  if (!has_items()) fail_expecting("a list");
  return *static_cast<const Items*>(contents_.get());
}

const Dict& Value::members() const {
  if (!is(Kind::dict)) fail_expecting("a dict");
  return *static_cast<const Dict*>(contents_.get());
}

Object& Value::as_object() const {
  if (!is(Kind::object)) fail_expecting("a function or a namespace");
  return *static_cast<Object*>(contents_.get());
}

bool Value::truth() const {
  if (is_number()) return as_real() != 0;
  if (is_string()) return text().size() > 0;
  return is(Kind::generator) || is(Kind::object) || (!is(Kind::none) && length() > 0);
}

std::size_t Value::length() const {
  if (is(Kind::undefined)) return 0;
  if (is_string()) return count_characters(view());
  if (is(Kind::dict)) return members().entries().size();
  if (!has_items() || is(Kind::generator)) fail_expecting("a value with a length");
  return items().size();
}

Value Value::iterate(std::size_t limit) const {
  Items result;
  if (is(Kind::generator)) {
    Items& rest = *static_cast<Items*>(contents_.get());
    result.assign(rest.begin(), rest.begin() + std::min(limit, rest.size()));
    rest.erase(rest.begin(), rest.begin() + result.size());
  } else if (has_items()) {
    return *this;
  } else if (is(Kind::dict)) {
    for (const auto& entry : members().entries()) result.push_back(entry.key);
  } else if (is_string()) {
    for (std::size_t at = 0; at < text().size() && result.size() < limit; at += result.back().text().size()) {
      result.push_back(string(text().slice(at, character_at(view(), at).end)));
      check_item_count(result.size());
    }
  } else if (!is(Kind::undefined)) {
    fail_expecting("a value to iterate over");
  }
  return list(std::move(result));
}

std::string_view Value::type_name() const {
  constexpr std::array kNames{"undefined", "none",  "bool",  "int",       "float",     "string", "string",
                              "list",      "tuple", "range", "dict view", "generator", "dict"};
  return is(Kind::object) ? as_object().type_name() : kNames[static_cast<int>(kind_)];
}

void Value::fail_expecting(std::string_view expected) const {
  if (is(Kind::undefined) && contents_) {
    const std::string_view name = static_cast<const Text*>(contents_.get())->view();
    fail(ErrorCode::invalid_argument, "'{}' is undefined", name.substr(0, offset_of_character(name, 100)));
  }
  fail(ErrorCode::invalid_argument, "expected {}, found {}", expected, type_name());
}

bool equal(const Value& left, const Value& right) {
  if (left.is_integer() && right.is_integer()) return left.as_integer() == right.as_integer();
  if (left.is_number() && right.is_number()) return left.as_real() == right.as_real();
  if (left.is_string() && right.is_string()) return left.view() == right.view();
  if (left.kind() != right.kind()) return false;
  if (left.has_items()) return std::ranges::equal(left.items(), right.items(), equal);
  if (left.is(Kind::object)) return &left.as_object() == &right.as_object();
  if (!left.is(Kind::dict)) return true;
  return left.length() == right.length() && std::ranges::all_of(left.members().entries(), [&](const auto& entry) {
           const Value* other = right.members().find(entry.key);
           return other && equal(entry.value, *other);
         });
}

bool less(const Value& left, const Value& right) {
  if (left.is_integer() && right.is_integer()) return left.as_integer() < right.as_integer();
  if (left.is_number()) return left.as_real() < right.as_real();
  if (left.is_string()) return left.view() < right.view();
  if (!left.is_indexed()) left.fail_expecting("a value that can be ordered");
  if (left.kind() != right.kind()) right.fail_expecting(left.type_name());
  const auto [first, second] = std::ranges::mismatch(left.items(), right.items(), equal);
  return second != right.items().end() && (first == left.items().end() || less(*first, *second));
}

const Value* Dict::find(const Value& key) const {
  if (key.is_string()) return find(key.view());
  for (const Entry& entry : entries_) {
    if (equal(entry.key, key)) return &entry.value;
  }
  return nullptr;
}

const Value* Dict::find(std::string_view key) const {
  if (entries_.size() > kUnindexedEntries) {
    const auto found = index_.find(key);
    return found == index_.end() ? nullptr : &entries_[found->second].value;
  }
  for (const Entry& entry : entries_) {
    if (entry.key.is_string() && entry.key.view() == key) return &entry.value;
  }
  return nullptr;
}

void Dict::set(const Value& key, Value value) {
  if (const Value* existing = find(key)) {
    *const_cast<Value*>(existing) = std::move(value);
    return;
  }
  entries_.push_back({key, std::move(value)});
  if (entries_.size() <= kUnindexedEntries) return;
  for (std::size_t i = entries_.size() == kUnindexedEntries + 1 ? 0 : entries_.size() - 1; i < entries_.size(); ++i) {
    if (entries_[i].key.is_string()) index_.emplace(entries_[i].key.view(), i);
  }
}

Value Object::call(const Arguments&) { fail(ErrorCode::invalid_argument, "a {} cannot be called", type_name()); }

}  // namespace bolide::jinja
