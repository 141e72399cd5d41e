#include "text/grammar/schema_document.h"

#include <algorithm>
#include <charconv>
#include <set>
#include <utility>

namespace bolide::grammar {
namespace {

constexpr int kMaxReferenceDepth = 200;

bool is_among(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::find(names.begin(), names.end(), name) != names.end();
}

bool is_schema(const Json& value) { return value.is_object() || value.is_boolean(); }
bool is_text(const Json& value) { return value.is_string(); }
bool holds_only(const Json& values, bool (*test)(const Json&)) {
  return std::all_of(values.begin(), values.end(), test);
}
bool is_list_of_names(const Json& value) { return value.is_array() && holds_only(value, is_text); }
bool is_dependency(const Json& value) { return is_schema(value) || is_list_of_names(value); }
bool allows_anything(const Json& schema) { return schema == true || (schema.is_object() && schema.empty()); }

bool is_type_name(const Json& value) {
  return value.is_string() && is_among(value.get_ref<const std::string&>(),
                                       {"null", "boolean", "integer", "number", "string", "array", "object"});
}

// What the keyword's value should have been, or null if it is that.
const char* expectation(std::string_view name, const Json& value) {
  const auto expect = [](bool holds, const char* what) { return holds ? nullptr : what; };
  const bool is_list_of_schemas = value.is_array() && holds_only(value, is_schema);
  if (name == "type") {
    return expect(value.is_array() ? holds_only(value, is_type_name) : is_type_name(value),
                  "null, boolean, integer, number, string, array or object, or a list of these");
  }
  if (name == "enum") return expect(value.is_array(), "a list");
  if (name == "required") return expect(is_list_of_names(value), "a list of names");
  if (name == "items") return expect(is_schema(value) || is_list_of_schemas, "a schema or a list of them");
  if (name == "multipleOf") return expect(value.is_number() && value > 0, "a number above 0");
  if (is_among(name, {"$ref", "pattern", "format"})) return expect(value.is_string(), "a string");
  if (is_among(name, {"minimum", "maximum"})) return expect(value.is_number(), "a number");
  if (is_among(name, {"exclusiveMinimum", "exclusiveMaximum"})) {
    return expect(value.is_number() || value.is_boolean(), "a number");
  }
  if (is_among(name, {"minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties"})) {
    return expect(value.is_number() && value.get<double>() >= 0 && std::fmod(value.get<double>(), 1) == 0,
                  "a whole number, 0 or more");
  }
  if (is_among(name, {"allOf", "anyOf", "oneOf", "prefixItems"})) {
    return expect(is_list_of_schemas, "a list of schemas");
  }
  if (is_among(name, {"additionalItems", "additionalProperties", "propertyNames"})) {
    return expect(is_schema(value), "a schema");
  }
  if (is_among(name, {"properties", "patternProperties"})) {
    return expect(value.is_object() && holds_only(value, is_schema), "an object of schemas");
  }
  if (is_among(name, {"dependencies", "dependentRequired", "dependentSchemas"})) {
    return expect(value.is_object() && holds_only(value, is_dependency), "an object of schemas or lists of names");
  }
  return nullptr;
}

bool cannot_be_enforced(const Json& schema, std::string_view name, const Json& value) {
  if (name == "not") return value != false && !allows_anything(value);
  if (name == "if") return keyword(schema, "then") || keyword(schema, "else");
  if (name == "uniqueItems") return value != false;
  if (is_among(name, {"unevaluatedItems", "unevaluatedProperties"})) return !allows_anything(value);
  return is_among(name, {"contains", "$dynamicRef", "$recursiveRef", "extends", "disallow", "divisibleBy"});
}

std::string without_percent_escapes(std::string_view text) {
  std::string plain;
  for (std::size_t i = 0; i < text.size(); ++i) {
    unsigned char byte = text[i];
    if (byte == '%' && i + 2 < text.size()) {
      i = std::from_chars(text.data() + i + 1, text.data() + i + 3, byte, 16).ptr - text.data() - 1;
    }
    plain += static_cast<char>(byte);
  }
  return plain;
}

// Prepends the way from `value` to `sought`, if there is one.
bool find_path(const Json& value, const Json& sought, std::string& path) {
  if (&value == &sought) return true;
  if (!value.is_structured()) return false;
  for (const auto& item : value.items()) {
    if (!find_path(item.value(), sought, path)) continue;
    path = "/" + item.key().substr(0, 100) + path;
    return true;
  }
  return false;
}

}  // namespace

const Json* keyword(const Json& schema, std::string_view name) {
  const auto found = schema.find(name);
  return found == schema.end() ? nullptr : &*found;
}

SchemaDocument::SchemaDocument(std::string_view text, Budget& budget)
    : budget_(budget), root_(parse_json(text, "the schema", ErrorCode::invalid_argument)) {
  if (!is_schema(root_)) {
    fail(ErrorCode::invalid_argument, "the schema must be an object, but its type is {}", root_.type_name());
  }
  index(root_, root_);
}

void SchemaDocument::fault(ErrorCode code, const Json& schema, std::string_view name, std::string_view reason) const {
  std::string path;
  find_path(root_, schema, path);
  fail(code, "the schema's \"{}\" at #{}: {}", name, path, reason);
}

void SchemaDocument::index(const Json& value, const Json& resource) {
  if (!value.is_structured()) return;
  const auto text_of = [&](std::string_view name) {
    const Json* found = keyword(value, name);
    return found && found->is_string() ? found->get<std::string>() : "";
  };
  const std::string id = text_of("$id"), anchor = text_of("$anchor");
  for (std::string name : {id, text_of("id"), anchor.empty() ? "" : "#" + anchor}) {
    if (name.ends_with('#')) name.pop_back();
    if (!name.empty()) identified_.try_emplace(std::move(name), &value);
  }
  const Json& own = id.empty() || id.starts_with('#') ? resource : value;
  if (keyword(value, "$ref")) resources_[&value] = &own;
  for (const Json& child : value) index(child, own);
}

void SchemaDocument::check(const Json& schema) const {
  for (const auto& [name, value] : schema.items()) {
    if (cannot_be_enforced(schema, name, value)) fault(ErrorCode::unsupported, schema, name, "it cannot be enforced");
    if (const char* expected = expectation(name, value)) {
      fault(ErrorCode::invalid_argument, schema, name, fmt::format("it must be {}", expected));
    }
  }
}

const Json& SchemaDocument::resolve(const Json& schema, std::string_view reference) {
  if (const auto named = identified_.find(reference); named != identified_.end()) return *named->second;
  const std::string_view base = reference.substr(0, reference.find('#'));
  const auto resource = identified_.find(base);
  if (!base.empty() && resource == identified_.end()) {
    fault(ErrorCode::unsupported, schema, "$ref", fmt::format("\"{:.200}\" is not part of this schema", reference));
  }
  const Json& start = base.empty() ? *resources_.at(&schema) : *resource->second;
  try {
    const std::string pointer = without_percent_escapes(reference.substr(std::min(base.size() + 1, reference.size())));
    const Json::json_pointer path(pointer);
    budget_.spend(start.size() + (path.empty() ? 0 : start.at(path.parent_pointer()).size()));
    if (const Json& target = start.at(path); is_schema(target)) return target;
  } catch (const Json::exception&) {
    // Reported below, like a pointer to something that is no schema.
  }
  fault(ErrorCode::invalid_argument, schema, "$ref", fmt::format("\"{:.200}\" points to no schema", reference));
}

const Json& SchemaDocument::invent(Json schema) { return invented_.emplace_back(std::move(schema)); }

Terms SchemaDocument::both(const Terms& first, const Terms& second) {
  Terms product;
  for (const Term& left : first) {
    for (const Term& right : second) {
      budget_.spend(16 + (left.size() + 1) * (right.size() + 1));
      Term& term = product.emplace_back(left);
      for (const Json* schema : right) {
        if (std::find(left.begin(), left.end(), schema) == left.end()) term.push_back(schema);
      }
    }
  }
  return product;
}

Terms SchemaDocument::any_of(const Json& branches, int depth) {
  Terms sum;
  for (const Json& branch : branches) {
    for (const Term& term : terms(branch, depth)) {
      budget_.spend(16 + term.size());
      sum.push_back(term);
    }
  }
  return sum;
}

// Either the property is absent, or it is present and has its consequence.
Terms SchemaDocument::dependency(const std::string& name, const Json& consequence, int depth) {
  const auto requiring = [&](const Json& names) -> const Json& { return invent(Json::object({{"required", names}})); };
  Terms cases = both(terms(requiring(Json::array({name})), depth),
                     terms(consequence.is_array() ? requiring(consequence) : consequence, depth));
  cases.push_back({&invent(Json::object({{"properties", Json::object({{name, false}})}}))});
  return cases;
}

void SchemaDocument::note_overlaps(const Json& schema, const Terms& context, const Json& branches) {
  // A long list of documented constants is common, and needs no test of each pair.
  std::set<std::string_view> constants;
  for (const Json& branch : branches) {
    const Json* value = keyword(branch, "const");
    if (value && value->is_string()) constants.insert(value->get_ref<const std::string&>());
  }
  if (constants.size() == branches.size()) return;
  for (std::size_t i = 0; i < branches.size(); ++i) {
    const Terms first = both(context, terms(branches[i]));
    for (std::size_t j = 0; j < i; ++j) {
      budget_.spend(16);
      overlaps_.push_back({&schema, both(first, terms(branches[j]))});
    }
  }
}

const Terms& SchemaDocument::terms(const Json& schema, int depth) {
  if (const auto known = terms_.find(&schema); known != terms_.end()) return known->second;
  if (allows_anything(schema)) return terms_[&schema] = {Term()};
  if (schema == false) return terms_[&schema];
  check(schema);
  if (const Json* negated = keyword(schema, "not"); negated && *negated != false) return terms_[&schema];

  Terms result{{&schema}};
  if (const Json* reference = keyword(schema, "$ref")) {
    if (depth > kMaxReferenceDepth) {
      fault(ErrorCode::invalid_argument, schema, "$ref",
            fmt::format("it leads back to itself, or through over {} others, without reaching a value",
                        kMaxReferenceDepth));
    }
    result = both(result, terms(resolve(schema, reference->get_ref<const std::string&>()), depth + 1));
  }
  if (const Json* parts = keyword(schema, "allOf")) {
    for (const Json& part : *parts) result = both(result, terms(part, depth + 1));
  }
  if (const Json* branches = keyword(schema, "anyOf")) result = both(result, any_of(*branches, depth + 1));
  for (const char* name : {"dependencies", "dependentRequired", "dependentSchemas"}) {
    const Json* dependencies = keyword(schema, name);
    if (!dependencies) continue;
    for (const auto& [key, value] : dependencies->items()) result = both(result, dependency(key, value, depth + 1));
  }
  if (const Json* branches = keyword(schema, "oneOf")) {
    const Terms sum = any_of(*branches, depth + 1);
    note_overlaps(schema, result, *branches);
    result = both(result, sum);
  }
  return terms_[&schema] = std::move(result);
}

}  // namespace bolide::grammar
