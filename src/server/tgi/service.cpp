// The routes through which platforms know and call a TGI server.
#include "server/controls.h"
#include "server/http/server.h"
#include "server/json_writer.h"
#include "server/openai/openai.h"
#include "server/tgi/tgi.h"

namespace bolide::server::tgi {

void invoke(const Exchange& exchange, const Field& body) {
  const Fields fields(body);
  if (!fields.contains("messages") && !fields.contains("prompt")) return generate_either(exchange, body);
  try {
    fields.contains("messages") ? openai::complete_chat(exchange, body) : openai::complete(exchange, body);
  } catch (const std::exception& error) {
    exchange.responder->send(openai::error_response(failure_of(error)));
  }
}

void show_info(const Exchange& exchange) {
  const ServedModel model = exchange.model();
  const RequestLimits& limits = model.limits;
  const std::int64_t context = model.engine.model().max_context;
  JsonObject info;
  info.text("model_id", model.name).json("model_sha", "null").text("model_pipeline_tag", "text-generation");
  info.integer("max_concurrent_requests", limits.max_concurrent_requests);
  info.integer("max_best_of", limits.max_best_of.value_or(kMaxChoicesPerPrompt));
  info.integer("max_stop_sequences", limits.max_stop_sequences.value_or(kMaxStops));
  info.integer("max_top_n_tokens", limits.max_top_n_tokens.value_or(kMaxTopLogprobs));
  info.integer("max_input_tokens", limits.max_input_tokens.value_or(context - 1)).integer("max_total_tokens", context);
  info.integer("validation_workers", kWorkers);
  info.integer("max_client_batch_size", limits.max_client_batch_size.value_or(kMaxChoices));
  info.text("router", "bolide").text("version", BOLIDE_VERSION).json("sha", "null").json("docker_label", "null");
  exchange.responder->send({.body = info.str()});
}

}  // namespace bolide::server::tgi
