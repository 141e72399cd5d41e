#include "server/openai/reply.h"

#include <fmt/core.h>

#include <ctime>

#include "server/json_writer.h"
#include "server/openai/openai.h"

namespace bolide::server::openai {
namespace {

std::string_view error_code_json(const Failure& failure) {
  if (failure.code == ErrorCode::context_overflow) return R"("context_length_exceeded")";
  if (failure.code == ErrorCode::unsupported) return R"("unsupported_parameter")";
  if (failure.code == ErrorCode::overloaded) return R"("rate_limit_exceeded")";
  if (failure.code == ErrorCode::not_found) return R"("model_not_found")";
  if (failure.status == 401) return R"("invalid_api_key")";
  return "null";
}

std::string error_json(const Failure& failure) {
  const std::string_view type = failure.status >= 500   ? "server_error"
                                : failure.status == 429 ? "rate_limit_error"
                                                        : "invalid_request_error";
  return fmt::format(R"({{"error":{{"message":{},"type":"{}","param":{},"code":{}}}}})", quoted_json(failure.message),
                     type, failure.field.empty() ? "null" : quoted_json(failure.field), error_code_json(failure));
}

// Closes the choices, and the reply after its usage.
std::string usage_ending(const Usage& usage) {
  return fmt::format(R"(],"usage":{{"prompt_tokens":{},"completion_tokens":{},"total_tokens":{},)"
                     R"("prompt_tokens_details":{{"cached_tokens":{}}},)"
                     R"("completion_tokens_details":{{"reasoning_tokens":{}}}}}}})",
                     usage.prompt_tokens, usage.output_tokens, usage.prompt_tokens + usage.output_tokens,
                     usage.cached_tokens, usage.reasoning_tokens);
}

}  // namespace

HttpResponse error_response(const Failure& failure) { return failure_response(failure, error_json(failure)); }

Reply::Reply(const Call& call, const Names& names)
    : engine_(call.model.engine),
      opening_(fmt::format(R"({{"id":"{}","object":"{}","created":{},"model":{},"system_fingerprint":"bolide-{}",)"
                           R"("choices":[)",
                           random_id(names.id_prefix), call.job.stream ? names.event_object : names.whole_object,
                           std::time(nullptr), quoted_json(call.model.name), BOLIDE_VERSION)),
      logprobs_(call.job.settings.logprobs.has_value()),
      include_usage_(call.include_usage),
      usage_in_every_event_(call.usage_in_every_event) {}

void Reply::open_event(std::string& events) const { events.append("data: ").append(opening_); }

void Reply::close_event(std::string& events) const { events += include_usage_ ? "],\"usage\":null}\n\n" : "]}\n\n"; }

void Reply::append_choice(std::string& json, std::size_t choice, const Output& output) {
  json += R"({"index":)";
  append_integer(json, static_cast<std::int64_t>(choice));
  json += ',';
  append_content(json, choice, output);
  json += R"(,"logprobs":)";
  if (logprobs_) {
    append_logprobs(json, choice, output);
  } else {
    json += "null";
  }
  if (!output.finish) return void(json += R"(,"finish_reason":null})");
  if (output.score) {
    json += R"(,"score":)";
    append_logprob(json, *output.score);
  }
  const bool calls = output.finish == FinishReason::end_of_sequence && has_called(choice);
  json.append(R"(,"finish_reason":")").append(calls ? "tool_calls" : is_cut_short(output.finish) ? "length" : "stop");
  json += "\"}";
}

void Reply::append_events(std::string& events, std::size_t choice, const Output& output) {
  open_event(events);
  append_choice(events, choice, output);
  usage_in_every_event_ ? void(events.append(usage_ending(output.usage)) += "\n\n") : close_event(events);
}

std::string Reply::last_events(const Usage& usage) {
  return (include_usage_ ? "data: " + opening_ + usage_ending(usage) + "\n\n" : "") + "data: [DONE]\n\n";
}

std::string Reply::failure_event(const Failure& failure) { return "data: " + error_json(failure) + "\n\n"; }

std::string Reply::whole_choice(std::size_t choice, const Output& output) {
  std::string json;
  append_choice(json, choice, output);
  return json;
}

HttpResponse Reply::whole_reply(std::span<const std::string> choices, const Usage& usage) {
  HttpResponse response{.body = opening_};
  append_each(response.body, choices, [&](const std::string& choice) { response.body += choice; });
  response.body += usage_ending(usage);
  return response;
}

HttpResponse Reply::failure_reply(const Failure& failure) { return error_response(failure); }

std::string Reply::token_name(std::string bytes) {
  if (is_utf8(bytes)) return bytes;
  std::string name = "bytes:";
  for (const unsigned char byte : bytes) name += fmt::format("\\x{:02x}", byte);
  return name;
}

}  // namespace bolide::server::openai
