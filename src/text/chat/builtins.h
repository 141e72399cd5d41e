// The filters, tests, methods and functions that a template can call. None of them reaches the host but the clock.
#pragma once

#include <array>
#include <chrono>
#include <list>
#include <span>

#include "text/chat/value.h"

namespace bolide::jinja {

class Namespace final : public Object {
 public:
  std::string_view type_name() const override { return "namespace"; }
  Value attribute(const Value& name) override;

  Dict members;
};

// What one rendering owns.
class Context {
 public:
  explicit Context(std::chrono::system_clock::time_point now) : now_(now) {}

  std::chrono::system_clock::time_point now() const { return now_; }
  // Steps bound both time and memory, so work on long strings and lists counts in proportion.
  void spend(std::size_t steps);
  void spend_on_bytes(std::size_t bytes) { spend(bytes / 16); }
  // The cost of making or scanning `value`, without the values inside it.
  void spend_on(const Value& value);
  // Namespaces can form cycles, so they live as long as the rendering instead of being counted.
  Value make_namespace(Dict members);

 private:
  std::chrono::system_clock::time_point now_;
  std::size_t steps_ = 0;
  std::list<Namespace> namespaces_;
};

class Call;

struct Builtin {
  std::string_view name;
  // Names with spaces between them, or "*" for a built-in that reads its arguments itself.
  std::string_view parameters;
  Value (*run)(const Call&);
};

// A built-in's arguments, matched to its parameters.
class Call {
 public:
  Call(const Builtin& builtin, const Value& subject, const Arguments& arguments, Context& context);

  // Fails if the argument was not given.
  const Value& operator[](std::size_t index) const;
  Value value_or(std::size_t index, Value otherwise) const;
  // Whether the argument was given and is not none.
  bool has(std::size_t index) const { return bound_[index] && !bound_[index]->is(Kind::none); }
  bool flag(std::size_t index) const { return bound_[index] && bound_[index]->truth(); }
  const Text* optional_text(std::size_t index) const { return has(index) ? &bound_[index]->text() : nullptr; }
  // A count that is unlimited if it is absent or negative.
  std::size_t limit(std::size_t index) const;
  // The subject's items, paid for.
  Items items() const;

  const Value& subject;
  const Arguments& arguments;
  Context& context;

 private:
  std::string_view name_;
  std::array<const Value*, 4> bound_{};
};

const Builtin* find_builtin(std::span<const Builtin> table, std::string_view name);
Value invoke(const Builtin& builtin, const Value& subject, const Arguments& arguments, Context& context);
// A function that keeps `subject` for a later `invoke`.
Value bind_builtin(const Builtin& builtin, const Value& subject, Context& context);

Value apply_filter(std::string_view name, const Value& subject, const Arguments& arguments, Context& context);
bool apply_test(std::string_view name, const Value& subject, const Arguments& arguments, Context& context);
// The function that a template knows as `name`, or undefined.
Value find_function(const Value& name, Context& context);

// `subject.name` prefers a method to an item, and `subject[key]` an item to a method.
Value get_attribute(const Value& subject, const Value& name, Context& context);
Value get_item(const Value& subject, const Value& key, Context& context);

// Shared by a method and a filter.
Value join(const Items& items, const Text& separator);
Items item_pairs(const Dict& dict);

}  // namespace bolide::jinja
