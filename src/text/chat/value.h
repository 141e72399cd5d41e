// The values of a template, which behave as Python's do inside Jinja's immutable sandbox. Copies share their contents.
// Only objects change, and those belong to one rendering. A container knows its depth and its total size and refuses to
// grow past the limits, so whatever walks a value recursively is bounded.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "text/chat/text.h"

namespace bolide::jinja {

// Wide enough for both the signed and the unsigned integers of JSON.
using Integer = __int128;

// The order matters: each of Value's `is_` tests covers a run.
enum class Kind : std::uint8_t {
  undefined,
  none,
  boolean,
  integer,
  real,
  string,
  markup,  // A string that went through `safe`. Adding a plain string to it escapes that string.
  list,
  tuple,
  range,
  view,       // The result of a dict's keys, values or items.
  generator,  // The result of filters such as `map`: always true, without a length, and good for one pass.
  dict,
  object,
};

class Dict;
class Object;
class Value;
using Items = std::vector<Value>;

class Value {
 public:
  Value() = default;
  Value(const Value&);
  Value(Value&&) noexcept;
  Value& operator=(const Value&);
  Value& operator=(Value&&) noexcept;
  ~Value();

  // `name` is the string that was looked up, for the error that using the value would raise.
  static Value undefined(const Value& name);
  static Value none();
  static Value boolean(bool value);
  static Value integer(Integer value);
  static Value real(double value);
  static Value string(Text text, Kind kind = Kind::string);
  static Value string(std::string_view text);
  static Value list(Items items, Kind kind = Kind::list);
  static Value pair(const Value& first, const Value& second);
  static Value dict(Dict members);
  // `held` is the value that the object keeps alive, if any.
  static Value object(std::shared_ptr<Object> object, const Value& held);

  Kind kind() const { return kind_; }
  bool is(Kind kind) const { return kind_ == kind; }
  bool is_integer() const { return kind_ == Kind::boolean || kind_ == Kind::integer; }
  bool is_number() const { return kind_ >= Kind::boolean && kind_ <= Kind::real; }
  bool is_string() const { return kind_ == Kind::string || kind_ == Kind::markup; }
  bool is_indexed() const { return kind_ >= Kind::list && kind_ <= Kind::range; }
  bool has_items() const { return kind_ >= Kind::list && kind_ <= Kind::generator; }
  bool is_shared() const { return contents_.use_count() > 1; }

  // These fail if the value is of another type.
  Integer as_integer() const;
  double as_real() const;
  const Text& text() const;
  std::string_view view() const { return text().view(); }
  const Items& items() const;
  const Dict& members() const;
  Object& as_object() const;

  bool truth() const;
  std::size_t length() const;
  // What a `for` loop would see, as a value that has items. This uses up the first `limit` items of a generator.
  Value iterate(std::size_t limit = SIZE_MAX) const;
  // The bytes of text in this value and a few for each value, all the way down.
  std::size_t weight() const { return weight_; }
  std::string_view type_name() const;
  [[noreturn]] void fail_expecting(std::string_view expected) const;

  // These copy the contents only if they are shared, so a template that accumulates its output takes linear time.
  void append(const Text& tail, Kind kind);
  void append(const Items& tail);

 private:
  static constexpr std::uint32_t kOwnWeight = 16;

  Value(Kind kind, std::shared_ptr<void> contents);
  void account_for(const Value& member);

  Kind kind_ = Kind::undefined;
  std::uint16_t depth_ = 0;
  std::uint32_t weight_ = kOwnWeight;
  double real_ = 0;
  Integer integer_ = 0;
  std::shared_ptr<void> contents_;
};

bool equal(const Value& left, const Value& right);
bool less(const Value& left, const Value& right);

// Keeps the order of insertion.
class Dict {
 public:
  struct Entry {
    Value key;
    Value value;
  };

  const Value* find(const Value& key) const;
  const Value* find(std::string_view key) const;
  void set(const Value& key, Value value);
  void set(std::string_view key, Value value) { set(Value::string(key), std::move(value)); }
  std::span<const Entry> entries() const { return entries_; }

 private:
  std::vector<Entry> entries_;
  // String keys, once there are too many to search in turn.
  std::unordered_map<std::string_view, std::size_t> index_;
};

struct Arguments {
  Items positional;
  Dict named;
};

// Namespaces, loops, macros and functions.
class Object {
 public:
  virtual ~Object() = default;
  virtual std::string_view type_name() const = 0;
  virtual Value attribute(const Value& name) { return Value::undefined(name); }
  virtual bool callable() const { return false; }
  virtual Value call(const Arguments& arguments);
};

}  // namespace bolide::jinja
