// The request fields that every protocol takes, under the names that vLLM, TGI and TensorRT-LLM give them. Only their
// types are checked here; the Engine checks their ranges.
#pragma once

#include "server/exchange.h"
#include "server/fields.h"

namespace bolide::server {

inline constexpr std::int64_t kMaxChoicesPerPrompt = 128;
inline constexpr std::size_t kMaxChoices = 1024;
inline constexpr std::size_t kMaxStops = 256;

// By `adapter_id`, or else by `model`.
ServedModel read_model(const Exchange& exchange, Fields& fields);

// Sampling, penalties, bans, stops, beams, structured output, the rolling window and scheduling. It leaves the prompt,
// the length, log-probabilities and the number of choices, which each protocol words in its own way.
void read_controls(Fields& fields, const ModelInfo& model, Request& request);

// A description such as {"type": "json_schema", ...}, in any protocol's shape. Fails if the request has a format.
void read_format(const Field& field, Request& request);
// Every field that asks for structured output.
void read_format_fields(Fields& fields, Request& request);

}  // namespace bolide::server
