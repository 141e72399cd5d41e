#include "text/chat/interpreter.h"

#include <algorithm>
#include <utility>

#include "core/error.h"
#include "text/chat/builtins.h"
#include "text/chat/lexer.h"
#include "text/chat/loop.h"
#include "text/chat/printing.h"

namespace bolide::jinja {
namespace {

// Nested statements and expressions, through macro calls. A recursive macro gets 100 to 200 levels.
constexpr int kMaxDepth = 800;

// An iteration, a macro call and a captured block each have their own. An `if` has not.
struct Scope {
  explicit Scope(const Scope* parent) : parent(parent) {}

  const Scope* parent;
  Dict variables;
  // Macros that were defined here watch this, since a namespace can carry them out.
  std::shared_ptr<const Scope*> self;
};

enum class Flow { onward, loop_break, loop_continue };

class Interpreter {
 public:
  Interpreter(const Dict& variables, std::chrono::system_clock::time_point now) : given_(variables), context_(now) {}

  Text run(const Node& root) {
    try {
      return capture(root, nullptr);
    } catch (const Error& error) {
      fail_at(line_, error.code(), error.what());
    }
  }

 private:
  class Macro final : public Object {
   public:
    Macro(Interpreter& interpreter, const Node& definition, Scope& scope)
        : interpreter_(interpreter), definition_(definition) {
      if (!scope.self) scope.self = std::make_shared<const Scope*>(&scope);
      scope_ = scope.self;
    }

    std::string_view type_name() const override { return "macro"; }
    bool callable() const override { return true; }

    Value call(const Arguments& arguments) override {
      const auto outer = scope_.lock();
      if (!outer) fail(ErrorCode::unsupported, "calling a macro after the block that defines it is not supported");
      Scope scope(*outer);
      interpreter_.bind_parameters(definition_, arguments, scope);
      return Value::string(interpreter_.capture(definition_.children[0], &scope));
    }

   private:
    Interpreter& interpreter_;
    const Node& definition_;
    std::weak_ptr<const Scope*> scope_;
  };

  // After an error nothing is restored, so `line_` stays at the innermost node.
  template <class Work>
  auto step(const Node& node, const Work& work) {
    const int outer_line = std::exchange(line_, node.line > 0 ? node.line : line_);
    context_.spend(1);
    if (++depth_ > kMaxDepth) fail(ErrorCode::invalid_argument, "calls exceed the limit of {} levels", kMaxDepth);
    auto result = work();
    --depth_;
    line_ = outer_line;
    return result;
  }

  Flow execute(const Node& node, Scope& scope, Text& out) {
    return step(node, [&] { return execute_statement(node, scope, out); });
  }

  Value evaluate(const Node& node, Scope& scope) {
    return step(node, [&] { return evaluate_expression(node, scope); });
  }

  Text capture(const Node& block, const Scope* parent) {
    Scope scope(parent);
    Text out;
    execute(block, scope, out);
    return out;
  }

  Flow execute_statement(const Node& node, Scope& scope, Text& out) {
    const std::vector<Node>& children = node.children;
    switch (node.type) {
      case Syntax::block:
        for (const Node& child : children) {
          if (const Flow flow = execute(child, scope, out); flow != Flow::onward) return flow;
        }
        return Flow::onward;
      case Syntax::branch:
        for (std::size_t i = 0; i + 1 < children.size(); i += 2) {
          if (evaluate(children[i], scope).truth()) return execute(children[i + 1], scope, out);
        }
        return children.size() % 2 ? execute(children.back(), scope, out) : Flow::onward;
      case Syntax::loop: return execute_loop(node, scope, out);
      case Syntax::with: return execute_with(node, scope, out);
      case Syntax::assignment: execute_assignment(children[0], children[1], scope); return Flow::onward;
      case Syntax::loop_break: return Flow::loop_break;
      case Syntax::loop_continue: return Flow::loop_continue;
      default:
        const std::size_t before = out.size();
        print(out, evaluate_expression(node, scope));
        context_.spend_on_bytes(out.size() - before);
        return Flow::onward;
    }
  }

  Flow execute_loop(const Node& node, Scope& scope, Text& out) {
    const Node &target = node.children[0], &condition = node.children[2];
    const Value items = evaluate(node.children[1], scope).iterate();
    if (!items.is_shared()) context_.spend_on(items);
    std::function<bool(const Value&)> accepts;
    if (condition.type != Syntax::absent) {
      accepts = [&](const Value& item) {
        Scope inner(&scope);
        assign(target, item, inner);
        return evaluate(condition, inner).truth();
      };
    }
    const auto loop = std::make_shared<Loop>(items, std::move(accepts), context_);
    const Value variable = Value::object(loop, items);
    // Jinja runs `else` unless some iteration reached the end of the body.
    bool completed = false;
    while (const Value* item = loop->advance()) {
      Scope inner(&scope);
      inner.variables.set(loop_name_, variable);
      assign(target, *item, inner);
      const Flow flow = execute(node.children[3], inner, out);
      if (flow == Flow::loop_break) break;
      completed |= flow == Flow::onward;
    }
    loop->finish();
    Scope inner(&scope);
    return completed ? Flow::onward : execute(node.children[4], inner, out);
  }

  Flow execute_with(const Node& node, Scope& scope, Text& out) {
    Scope inner(&scope);
    for (std::size_t i = 1; i < node.children.size(); i += 2) {
      assign(node.children[i], evaluate(node.children[i + 1], scope), inner);
    }
    return execute(node.children[0], inner, out);
  }

  void execute_assignment(const Node& target, const Node& source, Scope& scope) {
    if (source.type != Syntax::arithmetic || target.type == Syntax::tuple) {
      return assign(target, evaluate(source, scope), scope);
    }
    // Dropping the old value first lets `set ns.text = ns.text + more` append in place.
    Items operands = evaluate_all(source, scope);
    assign(target, {}, scope);
    assign(target, fold(source, std::move(operands)), scope);
  }

  void assign(const Node& target, Value value, Scope& scope) {
    if (target.type == Syntax::variable) return scope.variables.set(target.value, std::move(value));
    if (target.type == Syntax::attribute) {
      const Value owner = evaluate(target.children[0], scope);
      auto* space = dynamic_cast<Namespace*>(&owner.as_object());
      if (!space) owner.fail_expecting("a namespace");
      return space->members.set(target.value, std::move(value));
    }
    const Value parts = value.iterate();
    if (parts.length() != target.children.size()) {
      fail(ErrorCode::invalid_argument, "expected {} values to unpack, found {}", target.children.size(),
           parts.length());
    }
    for (std::size_t i = 0; i < parts.length(); ++i) assign(target.children[i], parts.items()[i], scope);
  }

  Value evaluate_expression(const Node& node, Scope& scope) {
    const auto child = [&](std::size_t index) { return evaluate(node.children[index], scope); };
    switch (node.type) {
      case Syntax::constant: return node.value;
      case Syntax::variable: return look_up(node.value, scope);
      case Syntax::list: return Value::list(evaluate_all(node, scope));
      case Syntax::tuple: return Value::list(evaluate_all(node, scope), Kind::tuple);
      case Syntax::dict: return evaluate_dict(node, scope);
      case Syntax::attribute: return get_attribute(child(0), node.value, context_);
      case Syntax::item: {
        const Value subject = child(0);
        return get_item(subject, child(1), context_);
      }
      case Syntax::slice: return evaluate_slice(node, scope);
      case Syntax::call:
      case Syntax::filter:
      case Syntax::test: return evaluate_call(node, scope);
      case Syntax::negative: return calculate(Operator::multiply, Value::integer(-1), number(child(0)));
      case Syntax::positive: return calculate(Operator::multiply, Value::integer(1), number(child(0)));
      case Syntax::negation: return Value::boolean(!child(0).truth());
      case Syntax::all:
      case Syntax::any:
        for (std::size_t i = 0;; ++i) {
          Value operand = child(i);
          if (i + 1 == node.children.size() || operand.truth() == (node.type == Syntax::any)) return operand;
        }
      case Syntax::arithmetic: return fold(node, evaluate_all(node, scope));
      case Syntax::comparison: return Value::boolean(evaluate_comparison(node, scope));
      case Syntax::conditional: return child(child(1).truth() ? 0 : 2);
      case Syntax::capture: return Value::string(capture(node.children[0], &scope));
      case Syntax::macro: return Value::object(std::make_shared<Macro>(*this, node, scope), {});
      default: return {};
    }
  }

  static const Value& number(const Value& value) {
    if (!value.is_number()) value.fail_expecting("a number");
    return value;
  }

  Value look_up(const Value& name, const Scope& innermost) {
    const std::string_view key = name.view();
    for (const Scope* scope = &innermost; scope; scope = scope->parent) {
      if (const Value* found = scope->variables.find(key)) return *found;
    }
    const Value* found = given_.find(key);
    return found ? *found : find_function(name, context_);
  }

  Items evaluate_all(const Node& node, Scope& scope) {
    Items values;
    values.reserve(node.children.size());
    for (const Node& child : node.children) values.push_back(evaluate(child, scope));
    return values;
  }

  Value evaluate_dict(const Node& node, Scope& scope) {
    const Items parts = evaluate_all(node, scope);
    Dict members;
    for (std::size_t i = 0; i < parts.size(); i += 2) members.set(parts[i], parts[i + 1]);
    return Value::dict(std::move(members));
  }

  Value evaluate_slice(const Node& node, Scope& scope) {
    const Items parts = evaluate_all(node, scope);
    Value result = slice(parts[0], parts[1], parts[2], parts[3]);
    context_.spend_on(result.is_string() ? parts[0] : result);
    return result;
  }

  Value fold(const Node& node, Items operands) {
    Value result = std::move(operands[0]);
    for (std::size_t i = 1; i < operands.size(); ++i) {
      const Operator operation = node.operators[i - 1];
      const bool appends = (operation == Operator::add || operation == Operator::concatenate) && !result.is_shared() &&
                           result.kind() == operands[i].kind() && (result.is_string() || operation == Operator::add);
      result = calculate(operation, std::move(result), operands[i]);
      context_.spend_on(appends ? operands[i] : result);
    }
    return result;
  }

  bool evaluate_comparison(const Node& node, Scope& scope) {
    Value left = evaluate(node.children[0], scope);
    for (std::size_t i = 0; i < node.operators.size(); ++i) {
      Value right = evaluate(node.children[i + 1], scope);
      const Operator operation = node.operators[i];
      const bool searches = (operation == Operator::in || operation == Operator::not_in) && !right.is(Kind::dict);
      if (searches) context_.spend_on(right);
      context_.spend_on_bytes(std::min(left.weight(), right.weight()));
      if (!compare(operation, left, right)) return false;
      left = std::move(right);
    }
    return true;
  }

  Value evaluate_call(const Node& node, Scope& scope) {
    const Value subject = evaluate(node.children[0], scope);
    Arguments arguments;
    for (const Node& argument : std::span(node.children).subspan(1)) add_argument(arguments, argument, scope);
    if (node.type == Syntax::call) return subject.as_object().call(arguments);
    if (node.type == Syntax::filter) return apply_filter(node.value.view(), subject, arguments, context_);
    return Value::boolean(apply_test(node.value.view(), subject, arguments, context_));
  }

  void add_argument(Arguments& arguments, const Node& node, Scope& scope) {
    if (node.type == Syntax::named) return arguments.named.set(node.value, evaluate(node.children[0], scope));
    if (node.type != Syntax::spread && node.type != Syntax::spread_named) {
      return arguments.positional.push_back(evaluate(node, scope));
    }
    const Value source = evaluate(node.children[0], scope), items = source.iterate();
    context_.spend_on(items);
    for (const Value& item : items.items()) {
      node.type == Syntax::spread ? arguments.positional.push_back(item)
                                  : arguments.named.set(item, *source.members().find(item));
    }
  }

  void bind_parameters(const Node& macro, const Arguments& arguments, Scope& scope) {
    auto next = arguments.positional.begin();
    const auto end = arguments.positional.end();
    Dict used;
    for (const Node& parameter : std::span(macro.children).subspan(1)) {
      Value value;
      if (parameter.type == Syntax::spread) {
        value = Value::list({std::exchange(next, end), end}, Kind::tuple);
      } else if (parameter.type == Syntax::spread_named) {
        Dict rest;
        for (const auto& [name, given] : arguments.named.entries()) {
          if (!used.find(name)) rest.set(name, given);
        }
        value = Value::dict(std::move(rest));
        used = arguments.named;
      } else if (next != end) {
        value = *next++;
      } else if (const Value* given = arguments.named.find(parameter.value)) {
        value = *given;
        used.set(parameter.value, {});
      } else {
        const Node& fallback = parameter.children[0];
        value = fallback.type == Syntax::absent ? Value::undefined(parameter.value) : evaluate(fallback, scope);
      }
      scope.variables.set(parameter.value, std::move(value));
    }
    if (next != end || used.entries().size() != arguments.named.entries().size()) {
      fail(ErrorCode::invalid_argument, "the macro '{}' was given arguments that it does not take", macro.value.view());
    }
  }

  const Dict& given_;
  const Value loop_name_ = Value::string("loop");
  Context context_;
  int line_ = 1;
  int depth_ = 0;
};

}  // namespace

Text render(const Node& root, const Dict& variables, std::chrono::system_clock::time_point now) {
  return Interpreter(variables, now).run(root);
}

}  // namespace bolide::jinja
