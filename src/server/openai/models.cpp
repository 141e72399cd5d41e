#include <charconv>

#include "core/error.h"
#include "server/json_writer.h"
#include "server/openai/openai.h"

namespace bolide::server::openai {
namespace {

std::string model_json(const ServedModel& model) {
  return JsonObject()
      .text("id", model.name)
      .text("object", "model")
      .integer("created", model.loaded_at)
      .text("owned_by", "bolide")
      .integer("max_model_len", model.engine.model().max_context)
      .str();
}

// Clients escape the slash in a Hub id.
std::string unescaped(std::string_view path) {
  std::string text;
  for (std::size_t at = 0; at < path.size(); ++at) {
    const std::string_view digits = path.substr(at + 1, 2);
    unsigned char byte = 0;
    const bool is_escape = path[at] == '%' && digits.size() == 2 &&
                           std::from_chars(digits.data(), digits.data() + 2, byte, 16).ptr == digits.data() + 2;
    text += is_escape ? static_cast<char>(byte) : path[at];
    if (is_escape) at += 2;
  }
  return text;
}

}  // namespace

void list_models(const Exchange& exchange) {
  std::vector<std::string> models;
  for (const ServedModel& model : exchange.models()) models.push_back(model_json(model));
  exchange.responder->send({.body = JsonObject().text("object", "list").json("data", json_array(models)).str()});
}

void show_model(const Exchange& exchange) {
  const std::string name = unescaped(exchange.parameter);
  for (const ServedModel& model : exchange.models()) {
    if (model.name == name) return exchange.responder->send({.body = model_json(model)});
  }
  fail(ErrorCode::not_found, "there is no model '{}': /v1/models lists those that are served", name);
}

}  // namespace bolide::server::openai
