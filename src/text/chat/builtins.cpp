#include "text/chat/builtins.h"

#include <algorithm>
#include <ctime>

#include "core/error.h"
#include "text/chat/printing.h"

namespace bolide::jinja {
namespace {

constexpr std::size_t kMaxSteps = 50'000'000;
constexpr std::size_t kStepsPerItem = 4;
constexpr std::size_t kStepsPerNamespace = 32;
constexpr std::size_t kMaxRange = 100'000;  // As in Jinja's sandbox.

class BoundBuiltin final : public Object {
 public:
  BoundBuiltin(const Builtin& builtin, Value subject, Context& context)
      : builtin_(builtin), subject_(std::move(subject)), context_(context) {}

  std::string_view type_name() const override { return "function"; }
  bool callable() const override { return true; }
  Value call(const Arguments& arguments) override { return invoke(builtin_, subject_, arguments, context_); }

 private:
  Builtin builtin_;
  Value subject_;
  Context& context_;
};

Value make_range(const Call& call) {
  const Integer start = call.has(1) ? call[0].as_integer() : 0, stop = call[call.has(1) ? 1 : 0].as_integer();
  const Integer step = call.has(2) ? call[2].as_integer() : 1;
  if (step == 0) fail(ErrorCode::invalid_argument, "a range's step cannot be zero");
  Items items;
  for (Integer i = start; step > 0 ? i < stop : i > stop; i += step) {
    if (items.size() == kMaxRange)
      fail(ErrorCode::invalid_argument, "a range exceeds the limit of {} items", kMaxRange);
    items.push_back(Value::integer(i));
  }
  return Value::list(std::move(items), Kind::range);
}

Dict gather_members(const Call& call) {
  Dict members;
  for (const Value& source : call.arguments.positional) {
    const Value pairs = source.is(Kind::dict) ? Value::list(item_pairs(source.members())) : source.iterate();
    call.context.spend_on(pairs);
    for (const Value& pair : pairs.items()) {
      if (pair.items().size() != 2) pair.fail_expecting("a key and a value");
      members.set(pair.items()[0], pair.items()[1]);
    }
  }
  for (const auto& [key, value] : call.arguments.named.entries()) members.set(key, value);
  return members;
}

Value format_now(const Call& call) {
  const std::time_t now = std::chrono::system_clock::to_time_t(call.context.now());
  std::tm local{};
  localtime_r(&now, &local);
  std::array<char, 1024> buffer{};
  // The leading space tells an empty result from one that does not fit.
  const std::string format = " " + std::string(call[0].view());
  if (std::strftime(buffer.data(), buffer.size(), format.c_str(), &local) == 0) {
    fail(ErrorCode::invalid_argument, "the result of strftime_now exceeds the limit of {} bytes", buffer.size());
  }
  return Value::string(Text(buffer.data() + 1, !call[0].text().literal().empty()));
}

constexpr Builtin kFunctions[] = {
    {"raise_exception", "message",
     [](const Call& call) -> Value { fail(ErrorCode::invalid_argument, "{}", to_string(call[0]).view()); }},
    {"namespace", "*", [](const Call& call) { return call.context.make_namespace(gather_members(call)); }},
    {"dict", "*", [](const Call& call) { return Value::dict(gather_members(call)); }},
    {"range", "start stop step", make_range},
    {"strftime_now", "format", format_now},
    {"cycler"},
    {"joiner"},
    {"lipsum"},
};

}  // namespace

Value Namespace::attribute(const Value& name) {
  const Value* found = members.find(name);
  return found ? *found : Value::undefined(name);
}

void Context::spend(std::size_t steps) {
  steps_ += steps;
  if (steps_ > kMaxSteps) fail(ErrorCode::invalid_argument, "rendering exceeds the limit of {} steps", kMaxSteps);
}

void Context::spend_on(const Value& value) {
  if (value.is_string()) spend_on_bytes(value.text().size() + value.text().literal().size() * sizeof(ByteRange));
  if (value.has_items()) spend(value.items().size() * kStepsPerItem);
  if (value.is(Kind::dict)) spend(value.length() * kStepsPerItem);
}

Value Context::make_namespace(Dict members) {
  spend(kStepsPerNamespace);
  namespaces_.emplace_back().members = std::move(members);
  return Value::object({std::shared_ptr<void>(), &namespaces_.back()}, {});
}

Call::Call(const Builtin& builtin, const Value& subject, const Arguments& arguments, Context& context)
    : subject(subject), arguments(arguments), context(context), name_(builtin.name) {
  if (builtin.parameters == "*") return;
  std::size_t used = 0;
  std::string_view rest = builtin.parameters;
  for (std::size_t i = 0; !rest.empty(); ++i) {
    const std::string_view parameter = rest.substr(0, rest.find(' '));
    rest.remove_prefix(std::min(rest.size(), parameter.size() + 1));
    bound_[i] = i < arguments.positional.size() ? &arguments.positional[i] : arguments.named.find(parameter);
    used += bound_[i] != nullptr;
  }
  if (used != arguments.positional.size() + arguments.named.entries().size()) {
    fail(ErrorCode::invalid_argument, "'{}' takes the arguments ({}), and was given others", name_, builtin.parameters);
  }
}

const Value& Call::operator[](std::size_t index) const {
  if (!bound_[index]) fail(ErrorCode::invalid_argument, "'{}' lacks its argument {}", name_, index + 1);
  return *bound_[index];
}

Value Call::value_or(std::size_t index, Value otherwise) const {
  if (bound_[index]) return *bound_[index];
  return otherwise;
}

std::size_t Call::limit(std::size_t index) const {
  const Integer count = has(index) ? bound_[index]->as_integer() : -1;
  return count < 0 ? SIZE_MAX : std::min<Integer>(count, SIZE_MAX);
}

Items Call::items() const {
  const Value all = subject.iterate();
  context.spend_on(all);
  return all.items();
}

const Builtin* find_builtin(std::span<const Builtin> table, std::string_view name) {
  const auto found = std::ranges::find(table, name, &Builtin::name);
  return found == table.end() ? nullptr : &*found;
}

Value invoke(const Builtin& builtin, const Value& subject, const Arguments& arguments, Context& context) {
  if (!builtin.run) fail(ErrorCode::unsupported, "'{}' is not supported", builtin.name);
  Value result = builtin.run(Call(builtin, subject, arguments, context));
  if (subject.is_string()) context.spend_on(subject);
  if (!result.is_shared()) context.spend_on(result);
  return result;
}

Value bind_builtin(const Builtin& builtin, const Value& subject, Context& context) {
  return Value::object(std::make_shared<BoundBuiltin>(builtin, subject, context), subject);
}

Value find_function(const Value& name, Context& context) {
  const Builtin* function = find_builtin(kFunctions, name.view());
  return function ? bind_builtin(*function, {}, context) : Value::undefined(name);
}

Value join(const Items& items, const Text& separator) {
  Text result;
  for (const Value& item : items) {
    if (&item != items.data()) result.append(separator);
    result.append(item.text());
  }
  return Value::string(std::move(result));
}

Items item_pairs(const Dict& dict) {
  Items pairs;
  for (const auto& [key, value] : dict.entries()) pairs.push_back(Value::pair(key, value));
  return pairs;
}

}  // namespace bolide::jinja
