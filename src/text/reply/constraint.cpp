#include "text/reply/constraint.h"

#include <fmt/core.h>

#include <utility>

#include "core/error.h"
#include "text/reply/argument_grammar.h"

namespace bolide::reply {
namespace {

// Enough for any template's layout, and too few for a model to stall on.
constexpr std::string_view kLineBreaks = R"( "\n"{0,2} )";

std::string calls_grammar(GrammarBuilder& builder, Plan& plan) {
  const CallSyntax& syntax = plan.calls;
  const CallShape& shape = syntax.shapes.front();
  std::vector<std::string> choices;
  for (auto& [name, tool] : plan.tools) {
    choices.push_back(builder.markup(shape.head, name) + arguments_grammar(builder, syntax, name, tool));
  }
  const std::string call = builder.rule(any_of(choices) + " " + builder.markup(shape.tail));
  const std::string others = plan.is_single ? "" : fmt::format("({} {})*", builder.markup(syntax.between), call);
  plan.calls.parameters.close_may_be_missing = false;
  return fmt::format("{} {} {} {}", builder.markup(syntax.open), call, others, builder.markup(syntax.close));
}

std::string reasoning_grammar(GrammarBuilder& builder, const Plan& plan) {
  if (plan.calls.has_channels() && !plan.continues_message) {
    return fmt::format("({} {} {})? ", builder.markup("<|channel|>analysis<|message|>"),
                       builder.text_without({"<|end|>", "<|start|>", "<|channel|>", "<|call|>", "<|return|>"}),
                       builder.markup("<|end|><|start|>assistant"));
  }
  if (plan.start == ReasoningState::closed) return {};
  std::vector<std::string> excluded = {plan.reasoning->close};
  // A model that wants to call before it has closed its reasoning is led to close it.
  const std::string opening = plan.calls.open.front() + spell(plan.calls.shapes.front().head, {});
  if (plan.requires_call && opening.find(kTokenBegin) != std::string::npos) excluded.push_back(opening);
  const std::string rest =
      fmt::format("{} {} {}", builder.text_without(excluded), builder.markup(plan.reasoning->close), kLineBreaks);
  if (plan.start == ReasoningState::open) return rest;
  return fmt::format(R"(("\n"? {} {})? )", builder.markup(plan.reasoning->open), rest);
}

}  // namespace

void constrain(Plan& plan, std::optional<OutputFormat>& format) {
  const bool may_call = !plan.tools.empty();
  // A model that was not taught to call tools needs the grammar even when it calls by choice.
  if (!plan.requires_call && !(may_call && plan.calls.is_fallback()) && (!format || plan.is_plain())) return;
  if (format && !format->after.empty()) {
    if (!plan.requires_call) return;
    fail(ErrorCode::invalid_argument, "a format with 'after' cannot be combined with a required tool call");
  }
  // Agents offer many tools, and one that may never be called must not fail the request.
  if (!plan.requires_call) drop_unenforceable_schemas(plan.tools);
  GrammarBuilder builder(plan);
  const std::string reasoning = reasoning_grammar(builder, plan);
  std::vector<std::string> answers;
  if (may_call) answers.push_back(calls_grammar(builder, plan));
  if (!plan.requires_call && format) {
    const bool has_header = plan.calls.has_channels() && !plan.continues_message;
    answers.push_back(builder.markup(has_header ? "<|channel|>final<|message|>" : "") + " " +
                      builder.part(std::move(*format)));
  } else if (!plan.requires_call) {
    answers.push_back("([^{] " + builder.rule("[^]*") + ")?");
  }
  format = std::move(builder).finish(reasoning + any_of(answers));
}

}  // namespace bolide::reply
