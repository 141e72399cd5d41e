#include <algorithm>
#include <utility>

#include "server/anthropic/anthropic.h"
#include "server/anthropic/request.h"
#include "server/block_reply.h"
#include "server/controls.h"
#include "server/json_writer.h"

namespace bolide::server::anthropic {
namespace {

std::string_view error_type(int status) {
  switch (status) {
    case 401: return "authentication_error";
    case 403: return "permission_error";
    case 404: return "not_found_error";
    case 429: return "rate_limit_error";
    case 503: return "overloaded_error";
    default: return status < 500 ? "invalid_request_error" : "api_error";
  }
}

// Claude Code knows an overflow by its first words.
JsonObject error_members(const Failure& failure) {
  const std::string opening = failure.code == ErrorCode::context_overflow ? "prompt is too long: " : "";
  return JsonObject().object(
      "error", JsonObject().text("type", error_type(failure.status)).text("message", opening + failure.message));
}

// The three kinds of input tokens add up to the prompt.
JsonObject message_usage(const Usage& usage) {
  return JsonObject()
      .integer("input_tokens", usage.prompt_tokens - usage.cached_tokens)
      .integer("cache_creation_input_tokens", 0)
      .integer("cache_read_input_tokens", usage.cached_tokens)
      .integer("output_tokens", usage.output_tokens);
}

JsonObject block_json(const Block& block) {
  JsonObject json;
  if (block.kind == Block::Kind::content) return json.text("type", "text").text("text", block.text);
  if (block.kind == Block::Kind::reasoning) {
    return json.text("type", "thinking").text("thinking", block.text).text("signature", "");
  }
  json.text("type", "tool_use").text("id", block.call_id).text("name", block.tool);
  return json.json("input", block.text.empty() ? "{}" : block.text);
}

class MessageReply final : public BlockReply {
 public:
  MessageReply(const ServedModel& model, const Job& job) : max_tokens_(*job.settings.max_tokens) {
    opening_.text("id", random_id("msg_")).text("type", "message").text("role", "assistant").text("model", model.name);
  }

  std::string keep_alive_event() override { return event("ping", {}); }

  // The message starts with its first Output, which tells how much of the prompt was cached.
  void append_events(std::string& events, std::size_t choice, const Output& output) override {
    if (!std::exchange(has_started_, true)) {
      JsonObject message = opening_;
      message.json("content", "[]").json("stop_reason", "null").json("stop_sequence", "null");
      events +=
          event("message_start", JsonObject().object("message", message.object("usage", message_usage(output.usage))));
    }
    BlockReply::append_events(events, choice, output);
  }

  std::string last_events(const Usage& usage) override {
    return event("message_delta", JsonObject().object("delta", ending(usage)).object("usage", message_usage(usage))) +
           event("message_stop", {});
  }

  std::string failure_event(const Failure& failure) override { return event("error", error_members(failure)); }

  HttpResponse whole_reply(std::span<const std::string>, const Usage& usage) override {
    std::vector<std::string> content;
    for (const Block& block : blocks()) content.push_back(block_json(block).str());
    opening_.json("content", json_array(content)).merge(ending(usage).str()).object("usage", message_usage(usage));
    return {.body = opening_.str()};
  }

  HttpResponse failure_reply(const Failure& failure) override { return error_response(failure); }

 private:
  static std::string event(std::string_view type, const JsonObject& members) {
    std::string text;
    append_named_event(text, type, members);
    return text;
  }

  JsonObject place() const { return JsonObject().integer("index", std::ssize(blocks()) - 1); }

  void open_block(std::string& events) override {
    append_named_event(events, "content_block_start", place().object("content_block", block_json(blocks().back())));
  }

  void extend_block(std::string& events, std::string_view text) override {
    JsonObject delta;
    switch (blocks().back().kind) {
      case Block::Kind::content: delta.text("type", "text_delta").text("text", text); break;
      case Block::Kind::reasoning: delta.text("type", "thinking_delta").text("thinking", text); break;
      case Block::Kind::call: delta.text("type", "input_json_delta").text("partial_json", text); break;
    }
    append_named_event(events, "content_block_delta", place().object("delta", delta));
  }

  void close_block(std::string& events) override { append_named_event(events, "content_block_stop", place()); }

  std::string_view stop_reason(const Usage& usage) const {
    if (finish() == FinishReason::length && usage.output_tokens < max_tokens_) return "model_context_window_exceeded";
    if (is_cut_short(finish())) return "max_tokens";
    if (finish() == FinishReason::stop_string) return "stop_sequence";
    return std::ranges::count(blocks(), Block::Kind::call, &Block::kind) > 0 ? "tool_use" : "end_turn";
  }

  JsonObject ending(const Usage& usage) const {
    return JsonObject().text("stop_reason", stop_reason(usage)).optional_text("stop_sequence", stop());
  }

  const std::int64_t max_tokens_;
  JsonObject opening_;
  bool has_started_ = false;
};

}  // namespace

HttpResponse error_response(const Failure& failure) {
  return failure_response(failure, JsonObject().text("type", "error").merge(error_members(failure).str()).str());
}

void create_message(const Exchange& exchange, const Field& body) {
  Fields fields(body);
  const ServedModel model = read_model(exchange, fields);
  fields["max_tokens"].required();
  Job job = read_job(fields, model.engine.model());
  auto reply = std::make_unique<MessageReply>(model, job);
  start_job(model, std::move(job), std::move(reply), exchange.responder);
}

void count_tokens(const Exchange& exchange, const Field& body) {
  Fields fields(body);
  const ServedModel model = read_model(exchange, fields);
  const PreparedPrompt prompt = prepare_prompt(model, read_job(fields, model.engine.model()));
  exchange.responder->send({.body = JsonObject().integer("input_tokens", std::ssize(prompt.tokens)).str()});
}

}  // namespace bolide::server::anthropic
