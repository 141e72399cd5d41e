// What parsers and grammars need to know of the tools that a request offers.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "core/json.h"

namespace bolide::reply {

// The JSON types that a value may have.
struct Types {
  bool string = false, number = false, boolean = false, null = false, array = false, object = false;

  bool quoted_string = false;  // A string that is written as JSON, and not as it is.

  static Types all() { return {true, true, true, true, true, true}; }
  bool operator==(const Types&) const = default;
};

struct Tool {
  std::shared_ptr<const Json> schema;  // Of the arguments.
  std::map<std::string, Types, std::less<>> parameters;
  // Within `schema`, behind any reference: the object that holds the arguments, and each parameter.
  const Json* object = nullptr;
  std::map<std::string, const Json*> resolved;
};

using Tools = std::map<std::string, Tool, std::less<>>;

// From OpenAI's shape, with or without the `function` wrapper. Fails with invalid_argument.
Tools read_tools(const Json& definitions);

}  // namespace bolide::reply
