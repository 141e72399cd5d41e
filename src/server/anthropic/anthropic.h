// The routes of Anthropic's Messages API.
#pragma once

#include "server/exchange.h"
#include "server/fields.h"

namespace bolide::server::anthropic {

void create_message(const Exchange& exchange, const Field& body);
void count_tokens(const Exchange& exchange, const Field& body);

HttpResponse error_response(const Failure& failure);

}  // namespace bolide::server::anthropic
