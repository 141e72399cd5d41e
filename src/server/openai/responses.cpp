#include "server/openai/responses.h"

#include <ctime>

#include "server/block_reply.h"
#include "server/json_writer.h"
#include "server/openai/openai.h"

namespace bolide::server::openai {
namespace {

// If the model gave no such argument, all that it wrote.
std::string custom_input(const std::string& arguments) {
  const Field input = Fields(Field::parse(arguments))["input"];
  return input.is_string() ? *input.string() : arguments;
}

JsonObject text_part(Block::Kind kind, std::string_view text) {
  if (kind == Block::Kind::reasoning) return JsonObject().text("type", "reasoning_text").text("text", text);
  return JsonObject().text("type", "output_text").text("text", text).json("annotations", "[]").json("logprobs", "[]");
}

JsonObject response_usage(const Usage& usage) {
  return JsonObject()
      .integer("input_tokens", usage.prompt_tokens)
      .object("input_tokens_details",
              JsonObject().integer("cached_tokens", usage.cached_tokens).integer("cache_write_tokens", 0))
      .integer("output_tokens", usage.output_tokens)
      .object("output_tokens_details", JsonObject().integer("reasoning_tokens", usage.reasoning_tokens))
      .integer("total_tokens", usage.prompt_tokens + usage.output_tokens);
}

class ResponseReply final : public BlockReply {
 public:
  explicit ResponseReply(ResponseCall& call) : tools_(std::move(call.tools)), stream_(call.job.stream) {
    opening_.text("id", "resp_" + id_).text("object", "response").integer("created_at", std::time(nullptr));
    opening_.text("model", call.model.name).merge(call.settings_json);
  }

  std::string first_events() override {
    std::string events;
    emit_pending(events, "response.created");
    emit_pending(events, "response.in_progress");
    return events;
  }

  // Codex's idle timer takes no notice of comments.
  std::string keep_alive_event() override {
    if (!blocks().empty()) return BlockReply::keep_alive_event();
    std::string events;
    emit_pending(events, "response.in_progress");
    return events;
  }

  std::string last_events(const Usage& usage) override {
    std::string events;
    emit(events, is_cut_short(finish()) ? "response.incomplete" : "response.completed",
         JsonObject().object("response", final_response(usage)));
    return events;
  }

  std::string failure_event(const Failure& failure) override {
    const std::string_view code = failure.code == ErrorCode::context_overflow ? "context_length_exceeded"
                                  : failure.status == 400                     ? "invalid_prompt"
                                                                              : "server_error";
    const JsonObject error = JsonObject().text("code", code).text("message", failure.message);
    std::string events;
    emit(events, "response.failed", JsonObject().object("response", response("failed", /*items=*/0, error.str())));
    return events;
  }

  HttpResponse whole_reply(std::span<const std::string>, const Usage& usage) override {
    return {.body = final_response(usage).str()};
  }

  // Codex shortens its conversation only if it learns of the overflow from the stream.
  HttpResponse failure_reply(const Failure& failure) override {
    if (!stream_ || failure.code != ErrorCode::context_overflow) return error_response(failure);
    std::string events = first_events();
    return {.content_type = "text/event-stream", .body = events + failure_event(failure)};
  }

 private:
  void open_block(std::string& events) override {
    const std::size_t index = blocks().size() - 1;
    const Block& block = blocks().back();
    place_ = JsonObject().text("item_id", item_id(index)).integer("output_index", std::ssize(blocks()) - 1);
    emit_item(events, "response.output_item.added", item(index, /*is_done=*/false));
    if (block.kind == Block::Kind::call) return;
    place_.integer("content_index", 0);
    emit(events, "response.content_part.added", JsonObject(place_).object("part", text_part(block.kind, "")));
  }

  void extend_block(std::string& events, std::string_view text) override {
    const Block& block = blocks().back();
    JsonObject delta = place_;
    delta.text("delta", text);
    if (block.kind == Block::Kind::content)
      return emit(events, "response.output_text.delta", delta.json("logprobs", "[]"));
    if (block.kind == Block::Kind::reasoning) return emit(events, "response.reasoning_text.delta", delta);
    if (!declared(block).is_custom) emit(events, "response.function_call_arguments.delta", delta);
  }

  void close_block(std::string& events) override {
    const Block& block = blocks().back();
    JsonObject done = place_;
    if (block.kind != Block::Kind::call) {
      const bool is_content = block.kind == Block::Kind::content;
      done.text("text", block.text);
      emit(events, is_content ? "response.output_text.done" : "response.reasoning_text.done",
           is_content ? done.json("logprobs", "[]") : done);
      emit(events, "response.content_part.done", JsonObject(place_).object("part", text_part(block.kind, block.text)));
    } else if (block.incomplete && is_cut_short(finish())) {
      return;  // Agents run a call as soon as it is done, and this one only looks whole.
    } else if (const DeclaredTool tool = declared(block); tool.is_custom) {
      const std::string input = custom_input(block.text);
      emit(events, "response.custom_tool_call_input.delta", JsonObject(place_).text("delta", input));
      emit(events, "response.custom_tool_call_input.done", done.text("input", input));
    } else {
      emit(events, "response.function_call_arguments.done", done.text("name", tool.name).text("arguments", block.text));
    }
    emit_item(events, "response.output_item.done", item(blocks().size() - 1, /*is_done=*/true));
  }

  void emit(std::string& events, std::string_view type, JsonObject members) {
    append_named_event(events, type, members.integer("sequence_number", sequence_++));
  }

  void emit_pending(std::string& events, std::string_view type) {
    emit(events, type, JsonObject().object("response", response("in_progress", /*items=*/0)));
  }

  void emit_item(std::string& events, std::string_view type, const JsonObject& json) {
    emit(events, type, JsonObject().integer("output_index", std::ssize(blocks()) - 1).object("item", json));
  }

  DeclaredTool declared(const Block& block) const {
    const auto found = tools_.find(block.tool);
    return found == tools_.end() ? DeclaredTool{.name = block.tool} : found->second;
  }

  std::string item_id(std::size_t index) const {
    const Block::Kind kind = blocks()[index].kind;
    return (kind == Block::Kind::content ? "msg_"
            : kind == Block::Kind::call  ? "fc_"
                                         : "rs_") +
           id_ + std::to_string(index);
  }

  JsonObject item(std::size_t index, bool is_done) const {
    const Block& block = blocks()[index];
    JsonObject json;
    json.text("id", item_id(index));
    json.text("status", !is_done ? "in_progress" : block.incomplete ? "incomplete" : "completed");
    if (block.kind != Block::Kind::call) {
      json.json("content", is_done ? '[' + text_part(block.kind, block.text).str() + ']' : "[]");
      return block.kind == Block::Kind::content ? json.text("type", "message").text("role", "assistant")
                                                : json.text("type", "reasoning").json("summary", "[]");
    }
    const DeclaredTool tool = declared(block);
    json.text("call_id", block.call_id).text("name", tool.name);
    if (!tool.name_space.empty()) json.text("namespace", tool.name_space);
    if (!tool.is_custom) return json.text("type", "function_call").text("arguments", block.text);
    return json.text("type", "custom_tool_call").text("input", is_done ? custom_input(block.text) : "");
  }

  JsonObject response(std::string_view status, std::size_t items, std::string_view error = "null") const {
    std::vector<std::string> output;
    for (std::size_t index = 0; index < items; ++index) output.push_back(item(index, /*is_done=*/true).str());
    return JsonObject(opening_)
        .text("status", status)
        .json("error", error)
        .json("incomplete_details", status == "incomplete" ? R"({"reason":"max_output_tokens"})" : "null")
        .json("output", json_array(output));
  }

  JsonObject final_response(const Usage& usage) const {
    return response(is_cut_short(finish()) ? "incomplete" : "completed", blocks().size())
        .object("usage", response_usage(usage));
  }

  const std::string id_ = random_id("");
  const std::map<std::string, DeclaredTool> tools_;
  const bool stream_;
  JsonObject opening_;  // What a response holds at every stage.
  JsonObject place_;    // Where in the response the open block is.
  std::int64_t sequence_ = 0;
};

}  // namespace

void create_response(const Exchange& exchange, const Field& body) {
  ResponseCall call = read_response_call(exchange, body);
  auto reply = std::make_unique<ResponseReply>(call);
  start_job(call.model, std::move(call.job), std::move(reply), exchange.responder);
}

void count_response_tokens(const Exchange& exchange, const Field& body) {
  ResponseCall call = read_response_call(exchange, body);
  const std::int64_t count = std::ssize(prepare_prompt(call.model, std::move(call.job)).tokens);
  exchange.responder->send(
      {.body = JsonObject().text("object", "response.input_tokens").integer("input_tokens", count).str()});
}

}  // namespace bolide::server::openai
