// The `loop` variable. As in Jinja, a loop's condition is tried on an item only when that item is needed, so the
// condition sees what earlier iterations did to a namespace.
#pragma once

#include <functional>

#include "text/chat/builtins.h"

namespace bolide::jinja {

class Loop final : public Object {
 public:
  // `items` has items. `accepts` may be empty, and is not called after `finish`.
  Loop(Value items, std::function<bool(const Value&)> accepts, Context& context)
      : items_(std::move(items)), accepts_(std::move(accepts)), context_(context) {}

  // Moves to the next item. Null at the end.
  const Value* advance() { return item(index_++); }
  void finish() { tried_ = items_.length(); }

  std::string_view type_name() const override { return "loop"; }
  Value attribute(const Value& name) override;

 private:
  const Value* item(std::size_t index);
  std::size_t length();

  Value items_;
  std::function<bool(const Value&)> accepts_;
  Context& context_;
  std::vector<const Value*> accepted_;
  std::size_t tried_ = 0;
  std::size_t index_ = 0;  // Of the current item, from 1.
};

}  // namespace bolide::jinja
