// The routes of Text Generation Inference, and vLLM's for the tokenizer, which share a path with them.
#pragma once

#include "server/exchange.h"
#include "server/fields.h"

namespace bolide::server::tgi {

void generate(const Exchange& exchange, const Field& body);
void generate_stream(const Exchange& exchange, const Field& body);
// `POST /`, where the body says whether to stream.
void generate_either(const Exchange& exchange, const Field& body);
// SageMaker's route, where the body's shape chooses the protocol.
void invoke(const Exchange& exchange, const Field& body);
void show_info(const Exchange& exchange);

void tokenize(const Exchange& exchange, const Field& body);
void tokenize_chat(const Exchange& exchange, const Field& body);
void detokenize(const Exchange& exchange, const Field& body);
void show_tokenizer(const Exchange& exchange);

HttpResponse error_response(const Failure& failure);

}  // namespace bolide::server::tgi
