#include "server/anthropic/anthropic.h"
#include "server/exchange.h"
#include "server/openai/openai.h"
#include "server/tgi/tgi.h"

namespace bolide::server {
namespace {

template <void (*handle)(const Exchange&, const Field&)>
void with_body(const Exchange& exchange) {
  handle(exchange, Field::parse(exchange.request.body));
}

void describe_api(const Exchange& exchange) {
  static constexpr std::string_view kDocument =
#include <openapi.json.inc>
      ;
  exchange.responder->send({.body = std::string(kDocument)});
}

}  // namespace

std::span<const Route> api_routes() {
  using enum RouteKind;
  static constexpr Route kRoutes[] = {
      {"POST", "/v1/completions", generation, with_body<openai::complete>, openai::error_response},
      {"POST", "/v1/chat/completions", generation, with_body<openai::complete_chat>, openai::error_response},
      {"POST", "/v1/responses", generation, with_body<openai::create_response>, openai::error_response},
      {"POST", "/v1/responses/input_tokens", query, with_body<openai::count_response_tokens>, openai::error_response},
      {"GET", "/v1/models", query, openai::list_models, openai::error_response},
      {"GET", "/v1/models/{model}", query, openai::show_model, openai::error_response},

      {"POST", "/v1/messages", generation, with_body<anthropic::create_message>, anthropic::error_response},
      {"POST", "/v1/messages/count_tokens", query, with_body<anthropic::count_tokens>, anthropic::error_response},

      {"POST", "/", generation, with_body<tgi::generate_either>, tgi::error_response},
      {"POST", "/generate", generation, with_body<tgi::generate>, tgi::error_response},
      {"POST", "/generate_stream", generation, with_body<tgi::generate_stream>, tgi::error_response},
      {"POST", "/invocations", generation, with_body<tgi::invoke>, tgi::error_response},
      {"GET", "/info", query, tgi::show_info, tgi::error_response},
      {"POST", "/tokenize", query, with_body<tgi::tokenize>, tgi::error_response},
      {"POST", "/chat_tokenize", query, with_body<tgi::tokenize_chat>, tgi::error_response},
      {"POST", "/detokenize", query, with_body<tgi::detokenize>, tgi::error_response},
      {"GET", "/tokenizer_info", query, tgi::show_tokenizer, tgi::error_response},

      {"GET", "/openapi.json", query, describe_api, openai::error_response},
  };
  return kRoutes;
}

}  // namespace bolide::server
