// Structured output, as OpenAI, Anthropic, TGI, vLLM and TensorRT-LLM each ask for it.
#include "server/controls.h"

namespace bolide::server {
namespace {

using Kind = OutputFormat::Kind;

constexpr std::size_t kMaxFormatChoices = 1 << 16;

// `source` is a schema, which may come as a string of JSON, an expression, a grammar or a list of choices.
void set_format(Kind kind, const Field& source, Request& request) {
  if (request.format) source.refuse("cannot be combined with another output format");
  OutputFormat& format = request.format.emplace(OutputFormat{.kind = kind});
  if (kind == Kind::choice) {
    format.choices = source.strings(kMaxFormatChoices);
  } else if (kind == Kind::json_schema && !source.is_string()) {
    format.source = source.required().json();
  } else if (kind != Kind::json) {
    format.source = *source.required().string();
  }
}

void set_format_if_given(Kind kind, const Field& source, Request& request) {
  if (source) set_format(kind, source, request);
}

// These describe a schema to OpenAI's models. Here the schema binds, strict or not.
Field read_named_schema(Fields& fields) {
  fields.ignore({"name", "description", "strict"});
  return fields["schema"];
}

// vLLM's shape.
void read_structured_outputs(const Field& field, Request& request) {
  Fields fields(field);
  set_format_if_given(Kind::json_schema, fields["json"], request);
  set_format_if_given(Kind::regex, fields["regex"], request);
  set_format_if_given(Kind::choice, fields["choice"], request);
  set_format_if_given(Kind::ebnf, fields["grammar"], request);
  if (const Field any = fields["json_object"]; any.boolean() == true) set_format(Kind::json, any, request);
  fields.finish();
}

}  // namespace

void read_format(const Field& field, Request& request) {
  if (!field) return;
  Fields fields(field);
  const std::string type =
      *fields["type"].required().one_of({"text", "json_object", "json_schema", "json", "regex", "ebnf"});
  if (type == "regex" || type == "ebnf") {
    const bool is_regex = type == "regex";
    set_format(is_regex ? Kind::regex : Kind::ebnf, fields.any_of({"value", is_regex ? "regex" : "ebnf"}), request);
  } else if (type == "json_schema") {
    const Field wrapper = fields.any_of({"json_schema", "value"});
    Fields inner(wrapper);
    set_format(Kind::json_schema, read_named_schema(wrapper ? inner : fields), request);
    inner.finish();
  } else if (type != "text") {
    const Field schema = fields.any_of({"value", "schema"});
    set_format(schema ? Kind::json_schema : Kind::json, schema ? schema : field, request);
  }
  fields.finish();
}

void read_format_fields(Fields& fields, Request& request) {
  read_format(fields["response_format"], request);
  read_format(fields["grammar"], request);
  read_structured_outputs(fields["structured_outputs"], request);
  set_format_if_given(Kind::json_schema, fields["guided_json"], request);
  set_format_if_given(Kind::regex, fields["guided_regex"], request);
  set_format_if_given(Kind::choice, fields["guided_choice"], request);
  set_format_if_given(Kind::ebnf, fields["guided_grammar"], request);
}

}  // namespace bolide::server
