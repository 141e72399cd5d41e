// The routes of OpenAI's API.
#pragma once

#include "server/exchange.h"
#include "server/fields.h"

namespace bolide::server::openai {

void complete(const Exchange& exchange, const Field& body);
void complete_chat(const Exchange& exchange, const Field& body);
void create_response(const Exchange& exchange, const Field& body);
void count_response_tokens(const Exchange& exchange, const Field& body);
void list_models(const Exchange& exchange);
void show_model(const Exchange& exchange);

HttpResponse error_response(const Failure& failure);

}  // namespace bolide::server::openai
