#include "text/reply/tools.h"

#include <nlohmann/json.hpp>

#include "core/error.h"
#include "text/reply/pattern.h"

namespace bolide::reply {
namespace {

constexpr std::size_t kLongestToolName = 256;
// A parameter whose type lies behind a longer chain of references may have any type.
constexpr int kDeepestSchema = 64;

void add_type(std::string_view name, Types& types) {
  types.string |= name == "string";
  types.number |= name == "number" || name == "integer";
  types.boolean |= name == "boolean";
  types.null |= name == "null";
  types.array |= name == "array";
  types.object |= name == "object";
}

// Finds the definitions of one schema by their references, without searching its ordered objects.
class Definitions {
 public:
  explicit Definitions(const Json& root) : schemas_{{"#", &root}} {
    for (const std::string section : {"$defs", "definitions"}) {
      if (!root.contains(section)) continue;
      for (const auto& entry : root[section].items()) schemas_["#/" + section + "/" + entry.key()] = &entry.value();
    }
  }

  // Null unless the schema refers to one.
  const Json* referent(const Json& schema) const {
    if (!schema.contains("$ref") || !schema["$ref"].is_string()) return nullptr;
    const auto found = schemas_.find(schema["$ref"].get_ref<const std::string&>());
    return found == schemas_.end() ? nullptr : found->second;
  }

  // Each schema is read once, however many parameters refer to it.
  Types types_of(const Json& schema, int depth = 0) {
    if (depth == kDeepestSchema) return Types::all();
    const auto [entry, is_new] = known_.try_emplace(&schema);
    Types& types = entry->second;
    if (!is_new || !schema.is_object()) return types;
    const auto add_schema = [&](const Json& other) {
      const Types more = types_of(other, depth + 1);
      for (const auto type :
           {&Types::string, &Types::number, &Types::boolean, &Types::null, &Types::array, &Types::object}) {
        types.*type |= more.*type;
      }
    };
    if (const Json* other = referent(schema)) add_schema(*other);
    for (const auto& [keyword, value] : schema.get_ref<const Json::object_t&>()) {
      if (keyword == "const") add_type(value.type_name(), types);
      if (keyword == "nullable") types.null |= value == true;
      // A value that is no container is iterated as a list of itself.
      for (const Json& item : value) {
        if (keyword == "type" && item.is_string()) add_type(item.get_ref<const std::string&>(), types);
        if (keyword == "enum") add_type(item.type_name(), types);
        if (keyword == "anyOf" || keyword == "oneOf" || keyword == "allOf") add_schema(item);
      }
    }
    return types;
  }

 private:
  std::map<std::string, const Json*> schemas_;
  std::map<const Json*, Types> known_;
};

Tool read_tool(const std::string& name, const Json& function) {
  // TGI's first clients say `arguments`.
  const auto found = function.find(function.contains("parameters") ? "parameters" : "arguments");
  const bool has_schema = found != function.end() && !found->is_null();
  if (has_schema && !found->is_object()) {
    fail(ErrorCode::invalid_argument, "the parameters of the tool '{}' must be a JSON schema object, found {}", name,
         found->type_name());
  }
  Json schema = has_schema && !found->empty() ? *found : Json{{"additionalProperties", false}};
  if (!schema.contains("type") && !schema.contains("$ref")) schema["type"] = "object";
  Tool tool{.schema = std::make_shared<const Json>(std::move(schema))};
  Definitions definitions(*tool.schema);
  const Json* referent = definitions.referent(*tool.schema);
  const Json& object = *(tool.object = referent && referent->is_object() ? referent : tool.schema.get());
  if (!object.contains("properties")) return tool;
  for (const auto& entry : object["properties"].items()) {
    const Types types = definitions.types_of(entry.value());
    const Json* other = definitions.referent(entry.value());
    tool.resolved[entry.key()] = other ? other : &entry.value();
    tool.parameters[entry.key()] = types == Types{} ? Types::all() : types;
  }
  return tool;
}

}  // namespace

Tools read_tools(const Json& definitions) {
  if (!definitions.is_array()) fail(ErrorCode::invalid_argument, "the list of tools must be a JSON array of objects");
  Tools tools;
  for (const Json& definition : definitions) {
    const Json& function = definition.contains("function") ? definition["function"] : definition;
    const std::string name = function.contains("name") && function["name"].is_string() ? function["name"] : "";
    if (name.empty() || name.size() > kLongestToolName || name.find_first_of(kEndsName) != std::string::npos) {
      fail(ErrorCode::invalid_argument,
           "tools[{}] needs a name of 1 to {} bytes without white space, quotes, backslashes or brackets", tools.size(),
           kLongestToolName);
    }
    if (!tools.emplace(name, read_tool(name, function)).second) {
      fail(ErrorCode::invalid_argument, "two tools are called '{}'", name);
    }
  }
  return tools;
}

}  // namespace bolide::reply
