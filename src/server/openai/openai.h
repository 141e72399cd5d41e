// The routes of OpenAI's API.
#pragma once

#include "server/exchange.h"

namespace bolide::server::openai {

void complete(const Exchange& exchange);
void complete_chat(const Exchange& exchange);
void list_models(const Exchange& exchange);

HttpResponse error_response(const Failure& failure);

}  // namespace bolide::server::openai
