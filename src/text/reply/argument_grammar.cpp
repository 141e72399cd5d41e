#include "text/reply/argument_grammar.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "core/error.h"
#include "text/grammar/ebnf.h"
#include "text/grammar/schema.h"

namespace bolide::reply {
namespace {

constexpr std::string_view kAnnotations[] = {"title",    "description", "default",     "examples", "deprecated",
                                             "nullable", "$comment",    "$schema",     "$id",      "$defs",
                                             "readOnly", "writeOnly",   "definitions", "strict"};

// The first keyword that is neither an annotation nor one of `known`, or nothing.
std::string other_keyword(const Json& schema, std::initializer_list<std::string_view> known) {
  for (const auto& entry : schema.items()) {
    const std::string& key = entry.key();
    if (std::ranges::count(kAnnotations, key) + std::ranges::count(known, key) == 0 && !key.starts_with("x-"))
      return key;
  }
  return {};
}

bool allows_any_string(const Json& schema) {
  if (!schema.is_object()) return schema == true;
  if (schema.contains("anyOf")) {
    return other_keyword(schema, {"anyOf"}).empty() && std::ranges::any_of(schema["anyOf"], allows_any_string);
  }
  const auto is_string = [](const Json& type) { return type == "string"; };
  return other_keyword(schema, {"type"}).empty() &&
         (!schema.contains("type") || std::ranges::any_of(schema["type"], is_string));
}

bool lists_strings(const Json& schema) {
  return schema.contains("enum") && schema["enum"].is_array() && !schema["enum"].empty() &&
         other_keyword(schema, {"type", "enum"}).empty() && std::ranges::all_of(schema["enum"], &Json::is_string);
}

// A parameter's schema as a document of its own. What its references mean goes with it.
std::string standalone_schema(const Json& schema, const Json& root) {
  constexpr std::string_view kReference = R"("$ref":"#)", kNewRoot = "/$defs/arguments";
  const std::string text = schema.dump();
  if (text.find(kReference) == std::string::npos) return text;
  const std::string whole = fmt::format(R"({{"$defs":{{"arguments":{}}},"allOf":[{}]}})", root.dump(), text);
  std::string moved;
  std::size_t at = 0;
  for (std::size_t next = 0; (next = whole.find(kReference, at)) != std::string::npos; at = next + kReference.size()) {
    moved.append(whole, at, next - at).append(kReference).append(kNewRoot);
  }
  return moved.append(whole, at);
}

std::string json_part(GrammarBuilder& builder, std::string schema) {
  return builder.part({.kind = OutputFormat::Kind::json_schema, .source = std::move(schema)});
}

std::string parameter_grammar(GrammarBuilder& builder, const CallSyntax& syntax, Tool& tool, const std::string& key,
                              const Json& written) {
  const ParameterSyntax& tags = syntax.parameters;
  const Json& schema = tool.resolved.contains(key) ? *tool.resolved.at(key) : written;
  Types& types = tool.parameters.try_emplace(key, Types::all()).first->second;
  const std::string padding = tags.is_padded ? R"( "\n" )" : " ";
  const auto member = [&](const std::string& value, bool is_string) {
    if (syntax.has_parameters()) {
      return builder.markup(tags.open, key, is_string ? "true" : "false") + padding + value + padding +
             builder.markup(tags.close) + " " + ebnf_literal(tags.after);
    }
    const std::string quote = is_string ? builder.markup(syntax.quote) : "";
    return fmt::format("{} {} {} {}", ebnf_literal(key + ":"), quote, value, quote);
  };
  const auto as_json = [&] { return member(json_part(builder, standalone_schema(written, *tool.schema)), false); };

  // A reference may have further keywords beside it.
  const bool is_all = &schema == &written || other_keyword(written, {"$ref"}).empty();
  if (is_all && lists_strings(schema)) {
    std::vector<std::string> choices;
    for (const Json& choice : schema["enum"]) choices.push_back(ebnf_literal(choice.get<std::string>()));
    types = {.string = true};
    return member(any_of(choices), true);
  }
  if (!is_all || !allows_any_string(schema)) {
    types.string = false;
    types.quoted_string = true;
    return as_json();
  }
  const std::string text =
      member(builder.text_without({syntax.has_parameters() ? tags.close.front() : syntax.quote}), true);
  // Where nothing marks a string, any other value can be written in its place.
  const bool marks_strings = !syntax.has_parameters() || spell(tags.open, {}).find('*') != std::string::npos;
  return marks_strings && types != Types{.string = true} ? any_of({text, as_json()}) : text;
}

// A function takes the parameters that it lists. Few schemas say so, and a model would go on to invent more.
std::string without_unlisted_parameters(const Tool& tool) {
  Json schema = *tool.schema;
  const auto is_listed = [&](const Json& key) {
    return key.is_string() && tool.parameters.contains(key.get<std::string>());
  };
  if (schema.contains("properties") && other_keyword(schema, {"type", "properties", "required"}).empty() &&
      std::ranges::all_of(schema.value("required", Json::array()), is_listed)) {
    schema["additionalProperties"] = false;
  }
  return schema.dump();
}

}  // namespace

void drop_unenforceable_schemas(Tools& tools) {
  grammar::Budget budget;
  grammar::Rules rules(budget);
  grammar::JsonRules json(rules, budget);
  for (auto& [name, tool] : tools) {
    try {
      grammar::add_schema(tool.schema->dump(), rules, json, budget);
    } catch (const Error&) {
      tool = {.schema = std::make_shared<const Json>(Json{{"type", "object"}})};
      tool.object = tool.schema.get();
    }
  }
}

std::string arguments_grammar(GrammarBuilder& builder, const CallSyntax& syntax, const std::string& name, Tool& tool) {
  if (!syntax.has_parameters() && syntax.quote.empty()) return json_part(builder, without_unlisted_parameters(tool));

  const Json& object = *tool.object;
  const std::string other = other_keyword(object, {"type", "properties", "required", "additionalProperties"});
  if (!other.empty()) {
    fail(ErrorCode::unsupported, "'{}' at the top of the parameters of '{}' cannot be enforced in the {} format", other,
         name, syntax.name);
  }
  const Json anything = true;
  std::vector<std::pair<std::string, const Json*>> members;
  std::set<std::string> required;
  if (object.contains("properties")) {
    for (const auto& entry : object["properties"].items()) members.emplace_back(entry.key(), &entry.value());
  }
  for (const Json& key : object.value("required", Json::array())) {
    if (!key.is_string()) fail(ErrorCode::invalid_argument, "'required' of the tool '{}' must list strings", name);
    if (required.insert(key).second && !tool.parameters.contains(key.get<std::string>()))
      members.emplace_back(key, &anything);
  }
  // Gemma learnt its keys in alphabetical order.
  if (!syntax.has_parameters()) std::ranges::sort(members);

  // From the last member back: the grammars of the members from here on, as the first ones and after others.
  const std::string between = ebnf_literal(syntax.has_parameters() ? "" : ",");
  std::string first = R"("")", later = first;
  for (auto member = members.rbegin(); member != members.rend(); ++member) {
    const std::string from_here =
        builder.rule(parameter_grammar(builder, syntax, tool, member->first, *member->second) + " " + later);
    const bool is_required = required.contains(member->first);
    first = is_required ? from_here : builder.rule(from_here + " | " + first);
    later = builder.rule(between + " " + from_here + (is_required ? "" : " | " + later));
  }
  return syntax.has_parameters() ? first : R"("{" )" + first + R"( "}")";
}

}  // namespace bolide::reply
