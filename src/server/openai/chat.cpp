#include <fmt/core.h>

#include "server/json_writer.h"
#include "server/openai/openai.h"
#include "server/openai/reply.h"

namespace bolide::server::openai {
namespace {

constexpr std::size_t kMaxMessages = 100'000;
constexpr std::size_t kMaxParts = 10'000;

constexpr std::string_view kHarmlessInMessages[] = {"annotations", "cache_control", "prompt_cache_breakpoint"};
constexpr NeutralValue kNeutralInMessages[] = {{"tool_calls", "[]"}};

class ChatReply final : public Reply {
 public:
  ChatReply(const ServedModel& model, const Call& call)
      : Reply(model, call,
              {.id_prefix = "chatcmpl", .whole_object = "chat.completion", .event_object = "chat.completion.chunk"}),
        choices_(call.job.choices()),
        stream_(call.job.stream) {}

  // OpenAI's stream helper needs each role once, and the choices to appear in order.
  std::string first_events() override {
    std::string events;
    for (std::size_t choice = 0; choice < choices_; ++choice) {
      open_event(events);
      events += fmt::format(
          R"({{"index":{},"delta":{{"role":"assistant","content":""}},"logprobs":null,"finish_reason":null}})", choice);
      close_event(events);
    }
    return events;
  }

 private:
  void append_content(std::string& json, const Output& output) override {
    json += stream_ ? R"("delta":{"content":)" : R"("message":{"role":"assistant","refusal":null,"content":)";
    append_string(json, output.text);
    json += '}';
  }

  void append_logprobs(std::string& json, std::size_t, const Output& output) override {
    std::span tokens = output.tokens;
    if (output.finish == FinishReason::end_of_sequence && !tokens.empty()) tokens = tokens.first(tokens.size() - 1);
    json += R"({"content":[)";
    append_each(json, tokens, [&](const ScoredToken& token) {
      open_token(json, token.id, token.logprob.value());
      json += R"(,"top_logprobs":[)";
      append_each(json, token.top, [&](const Candidate& candidate) {
        open_token(json, candidate.id, candidate.logprob);
        json += '}';
      });
      json += "]}";
    });
    json += R"(],"refusal":null})";
  }

  void open_token(std::string& json, Token id, float logprob) const {
    const std::string bytes = engine_.token_bytes(id);
    json += R"({"token":)";
    append_string(json, token_name(bytes));
    json += R"(,"logprob":)";
    append_logprob(json, logprob);
    json += R"(,"bytes":[)";
    append_each(json, bytes, [&](unsigned char byte) { append_integer(json, byte); });
    json += ']';
  }

  std::size_t choices_;
  bool stream_;
};

std::string read_role(const Field& field) {
  const std::string role = *field.required().string();
  if (role == "developer") return "system";
  if (role != "system" && role != "user" && role != "assistant") {
    field.refuse("must be system, developer, user or assistant", ErrorCode::unsupported);
  }
  return role;
}

std::string read_content(const Field& field) {
  if (field.is_string()) return *field.string();
  if (!field.is_array()) field.refuse_type("a string or an array of text parts");
  std::string content;
  std::string_view separator;
  for (const Field& element : field.elements(kMaxParts)) {
    Fields part(element);
    const Field type = part["type"];
    if (type.required().string() != "text") type.refuse("must be text", ErrorCode::unsupported);
    content.append(std::exchange(separator, "\n")) += *part["text"].required().string();
    part.ignore(kHarmlessInMessages);
    part.finish();
  }
  return content;
}

Message read_message(const Field& field) {
  Fields fields(field);
  Message message{.role = read_role(fields["role"])};
  const Field content = fields["content"];
  if (content || message.role != "assistant") message.content = read_content(content);
  if (const auto name = fields["name"].string()) message.fields_json = R"({"name":)" + quoted_json(*name) + "}";
  fields.ignore(kHarmlessInMessages);
  fields.finish(kNeutralInMessages);
  return message;
}

Chat read_chat(Fields& fields) {
  Chat chat{.variables_json = fields["chat_template_kwargs"].object_json(),
            .add_generation_prompt = fields["add_generation_prompt"].boolean().value_or(true)};
  const Field messages = fields["messages"];
  for (const Field& message : messages.required().elements(kMaxMessages))
    chat.messages.push_back(read_message(message));
  if (chat.messages.empty()) messages.refuse("must not be empty");
  return chat;
}

std::optional<int> read_logprobs(Fields& fields) {
  const Field top = fields["top_logprobs"];
  const auto count = static_cast<int>(top.integer(0, kMaxTopLogprobs).value_or(0));
  if (fields["logprobs"].boolean().value_or(false)) return count;
  if (count > 0) top.refuse("needs 'logprobs' to be true");
  return std::nullopt;
}

Call read_chat_completion(std::string_view body) {
  Fields fields(Field::parse(body));
  Call call;
  Job& job = call.job;
  job.prompts.emplace_back(read_chat(fields));
  const auto older = fields["max_tokens"].integer();
  const auto newer = fields["max_completion_tokens"].integer();
  job.settings.max_tokens = newer ? newer : older;
  job.settings.logprobs = read_logprobs(fields);
  read_common_fields(fields, call);
  return call;
}

}  // namespace

void complete_chat(const Exchange& exchange) {
  const ServedModel model = exchange.model();
  Call call = read_chat_completion(exchange.request.body);
  auto reply = std::make_unique<ChatReply>(model, call);
  start_job(model, std::move(call.job), std::move(reply), exchange.responder);
}

}  // namespace bolide::server::openai
