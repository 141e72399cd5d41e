#include "text/reply/syntax.h"

namespace bolide::reply {
namespace {

// {"name": ..., "arguments": ...} between two markers. Models also swap the two, or leave out empty arguments.
std::vector<CallShape> json_shapes(const Spellings& before, const Spellings& key, const Spellings& id,
                                   const Spellings& after, bool is_unmarked = false) {
  const Spellings type = {"", R"("type": "function", )"}, name = {R"("name": "$")"};
  std::vector<CallShape> shapes = {
      {.head = {before, {"{"}, type, name, {", "}, key}, .tail = {id, {"}"}, after}, .is_unmarked = is_unmarked}};
  if (is_unmarked) return shapes;
  shapes.push_back({.head = {before, {"{"}, name, id, {"}"}}, .tail = {after}, .has_arguments = false});
  shapes.push_back({.head = {before, {"{"}, key}, .tail = {{", "}, name, id, {"}"}, after}});
  return shapes;
}

CallSyntax xml_syntax(std::string_view name, std::string_view signature, const std::string& tag, bool is_padded) {
  const std::string open = "<" + tag + ">\n", close = "\n</" + tag + ">";
  const Pattern tail = {{"</function>"}, {close}};
  return {.name = name,
          .signature = signature,
          .shapes = {{.head = {{open}, {"<function=$>\n"}}, .tail = tail},
                     {.head = {{"<function=$>"}}, .tail = tail, .is_unmarked = true}},
          .between = {"\n"},
          .parameters = {.open = {{"<parameter=@>"}},
                         .close = {"</parameter>"},
                         .end = {"</function>", close},
                         .sure_end = {"</function>" + close, close, "</function>" + open, "</function><function="},
                         .after = "\n",
                         .is_padded = is_padded,
                         .close_may_be_missing = is_padded}};
}

}  // namespace

std::vector<ReasoningSyntax> reasoning_syntaxes() {
  return {{"<think>", "</think>"},
          {"<|channel>thought", "<channel|>"},
          {"[THINK]", "[/THINK]"},
          {"<seed:think>", "</seed:think>"}};
}

std::vector<CallSyntax> call_syntaxes() {
  const Spellings arguments = {R"("arguments": )", R"("parameters": )"}, nothing = {""};
  const Spellings deepseek_open = {"<｜tool▁calls▁begin｜>"}, deepseek_close = {"<｜tool▁calls▁end｜>"};
  return {
      {.name = "hermes",
       .signature = R"(<tool_call>{"name":"zq_probe")",
       .shapes = json_shapes({"<tool_call>\n"}, arguments, nothing, {"\n</tool_call>"}),
       .between = {"\n"}},
      xml_syntax("qwen-xml", "<tool_call><function=zq_probe>", "tool_call", /*is_padded=*/true),
      xml_syntax("seed", "<seed:tool_call><function=zq_probe>", "seed:tool_call", /*is_padded=*/false),
      {.name = "llama3",
       .signature = R"(<|end_header_id|>{"name":"zq_probe","parameters")",
       .shapes = json_shapes({"", "<|python_tag|>"}, {arguments[1], arguments[0]}, nothing, nothing,
                             /*is_unmarked=*/true),
       .leads = true,
       .is_single = true},
      {.name = "functionary",
       .signature = "<function=zq_probe>{",
       .shapes = {{.head = {{"<function=$>"}}, .tail = {{"</function>"}}, .is_unmarked = true}}},
      {.name = "mistral-list",
       .signature = R"([TOOL_CALLS][{"name":"zq_probe")",
       .open = {"[TOOL_CALLS][", "[TOOL_CALLS] ["},
       .shapes = json_shapes(nothing, arguments, {"", R"(, "id": "*")"}, nothing),
       .between = {", "},
       .close = {"]"},
       .ids = IdShape::nine_alphanumerics},
      {.name = "mistral",
       .signature = "[TOOL_CALLS]zq_probe[",
       .shapes = {{.head = {{"[TOOL_CALLS]$"}, {"", "[CALL_ID]*"}, {"[ARGS]", ""}}}},
       .ids = IdShape::nine_alphanumerics},
      {.name = "deepseek-r1",
       .signature = "<｜tool▁sep｜>zq_probe```json",
       .open = deepseek_open,
       .shapes = {{.head = {{"<｜tool▁call▁begin｜>function<｜tool▁sep｜>$\n```json\n"}},
                   .tail = {{"\n```"}, {"<｜tool▁call▁end｜>"}}}},
       .between = {"\n"},
       .close = deepseek_close,
       .wants_null_content = true},
      {.name = "deepseek-v3.1",
       .signature = "<｜tool▁call▁begin｜>zq_probe<｜tool▁sep｜>",
       .open = deepseek_open,
       .shapes = {{.head = {{"<｜tool▁call▁begin｜>$<｜tool▁sep｜>"}}, .tail = {{"<｜tool▁call▁end｜>"}}}},
       .close = deepseek_close},
      {.name = "deepseek-v3.2",
       .signature = R"(<｜DSML｜function_calls><｜DSML｜invokename="zq_probe">)",
       .open = {"<｜DSML｜function_calls>\n"},
       .shapes = {{.head = {{"<｜DSML｜invoke name=\"$\">\n"}}, .tail = {{"</｜DSML｜invoke>"}}}},
       .between = {"\n"},
       .close = {"\n</｜DSML｜function_calls>"},
       .parameters = {.open = {{R"(<｜DSML｜parameter name="@" string="*">)"}},
                      .close = {"</｜DSML｜parameter>"},
                      .end = {"</｜DSML｜invoke>"},
                      .sure_end = {"</｜DSML｜invoke>"},
                      .after = "\n"}},
      {.name = "gemma",
       .signature = "<|tool_call>call:zq_probe{",
       .shapes = {{.head = {{"<|tool_call>call:$"}}, .tail = {{"<tool_call|>"}}}},
       .halt = {"<|tool_response>"},
       .quote = R"(<|"|>)"},
      {.name = "glm",
       .signature = "<tool_call>zq_probe<arg_key>",
       .shapes = {{.head = {{"<tool_call>$"}, {"", "\n"}}, .tail = {{"</tool_call>"}}}},
       .parameters = {.open = {{"<arg_key>@</arg_key>"}, {"<arg_value>", "\n<arg_value>"}},
                      .close = {"</arg_value>"},
                      .end = {"</tool_call>"},
                      .sure_end = {"</tool_call>"}}},
      {.name = "kimi",
       .signature = "<|tool_calls_section_begin|><|tool_call_begin|>",
       .open = {"<|tool_calls_section_begin|>"},
       .shapes = {{.head = {{"<|tool_call_begin|>"}, {"functions.", ""}, {"$:*<|tool_call_argument_begin|>"}},
                   .tail = {{"<|tool_call_end|>"}}}},
       .close = {"<|tool_calls_section_end|>"},
       .ids = IdShape::name_and_number},
      // Its headers vary too much for patterns, so ChannelParser reads them. This is the form that grammars enforce.
      {.name = "harmony",
       .signature = "to=functions.zq_probe<|channel|>",
       .shapes = {{.head = {{"<|channel|>commentary to=functions.$ <|constrain|>json<|message|>"}}}},
       .halt = {"<|start|>", "<|end|>", "<|call|>", "<|return|>"},
       .is_single = true},
      {.name = "plain JSON",
       .shapes = json_shapes({"", "```json\n", "<tool_call>\n"}, arguments, nothing, nothing,
                             /*is_unmarked=*/true),
       .leads = true,
       .is_single = true},
  };
}

std::vector<std::string*> markup_of(CallSyntax& syntax) {
  std::vector<std::string*> markup = {&syntax.quote};
  const auto add = [&](Spellings& spellings) {
    for (std::string& spelling : spellings) markup.push_back(&spelling);
  };
  for (Spellings* spellings : {&syntax.open, &syntax.between, &syntax.close, &syntax.halt, &syntax.parameters.close,
                               &syntax.parameters.end, &syntax.parameters.sure_end}) {
    add(*spellings);
  }
  for (Spellings& spellings : syntax.parameters.open) add(spellings);
  for (CallShape& shape : syntax.shapes) {
    for (Spellings& spellings : shape.head) add(spellings);
    for (Spellings& spellings : shape.tail) add(spellings);
  }
  return markup;
}

}  // namespace bolide::reply
