// A request to /v1/responses, once it has been read.
#pragma once

#include <map>
#include <string>

#include "server/exchange.h"
#include "server/fields.h"
#include "server/generation.h"

namespace bolide::server::openai {

// The model sees every tool as a function with a plain name. This is how the client declared it.
struct DeclaredTool {
  std::string name;
  std::string name_space;
  bool is_custom = false;  // It takes free text, which the model gives as the argument "input".
};

struct ResponseCall {
  ServedModel model;
  Job job;
  std::map<std::string, DeclaredTool> tools;  // By the name that the model sees.
  std::string settings_json;                  // The fields that a response repeats.
};

ResponseCall read_response_call(const Exchange& exchange, const Field& body);

}  // namespace bolide::server::openai
