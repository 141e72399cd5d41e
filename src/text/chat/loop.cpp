#include "text/chat/loop.h"

#include "core/error.h"

namespace bolide::jinja {
namespace {

// Its subject is the index of the iteration.
Value cycle(const Call& call) {
  const Items& choices = call.arguments.positional;
  if (choices.empty()) fail(ErrorCode::invalid_argument, "loop.cycle needs an argument");
  return choices[call.subject.as_integer() % choices.size()];
}

}  // namespace

const Value* Loop::item(std::size_t index) {
  const Items& items = items_.items();
  if (!accepts_) return index < items.size() ? &items[index] : nullptr;
  while (index >= accepted_.size() && tried_ < items.size()) {
    const Value& candidate = items[tried_++];
    if (accepts_(candidate)) accepted_.push_back(&candidate);
  }
  return index < accepted_.size() ? accepted_[index] : nullptr;
}

std::size_t Loop::length() {
  item(SIZE_MAX);
  return accepts_ ? accepted_.size() : items_.length();
}

Value Loop::attribute(const Value& name) {
  const std::string_view key = name.view();
  const Integer index = index_;
  if (key == "index0") return Value::integer(index - 1);
  if (key == "index") return Value::integer(index);
  if (key == "first") return Value::boolean(index == 1);
  if (key == "last") return Value::boolean(!item(index_));
  if (key == "length") return Value::integer(length());
  if (key == "revindex0") return Value::integer(length() - index);
  if (key == "revindex") return Value::integer(length() - index + 1);
  if (key == "depth0") return Value::integer(0);
  if (key == "depth") return Value::integer(1);
  if (key == "cycle") return bind_builtin({"loop.cycle", "*", cycle}, Value::integer(index - 1), context_);
  if (key == "changed") return bind_builtin({"loop.changed"}, {}, context_);
  const Value* neighbour = key == "nextitem"                ? item(index_)
                           : key == "previtem" && index > 1 ? item(index_ - 2)
                                                            : nullptr;
  return neighbour ? *neighbour : Value::undefined(name);
}

}  // namespace bolide::jinja
