#include <fmt/core.h>

#include "server/json_writer.h"
#include "server/openai/openai.h"
#include "server/openai/reply.h"

namespace bolide::server::openai {
namespace {

// What an Output holds of one call. Its beginning may have come earlier.
struct CallPart {
  std::int64_t index = 0;
  const ReplyEvent* beginning = nullptr;
  std::string arguments;
};

class ChatReply final : public Reply {
 public:
  explicit ChatReply(const Call& call)
      : Reply(call,
              {.id_prefix = "chatcmpl-", .whole_object = "chat.completion", .event_object = "chat.completion.chunk"}),
        calls_(call.job.choices()),
        stream_(call.job.stream) {}

  // OpenAI's stream helper needs each role once, and the choices to appear in order.
  std::string first_events() override {
    std::string events;
    for (std::size_t choice = 0; choice < calls_.size(); ++choice) {
      open_event(events);
      events += fmt::format(
          R"({{"index":{},"delta":{{"role":"assistant","content":""}},"logprobs":null,"finish_reason":null}})", choice);
      close_event(events);
    }
    return events;
  }

 private:
  void append_content(std::string& json, std::size_t choice, const Output& output) override {
    std::string reasoning;
    std::vector<CallPart> calls;
    for (const ReplyEvent& event : output.events) {
      if (event.kind == ReplyEvent::Kind::reasoning) reasoning += event.text;
      if (event.kind == ReplyEvent::Kind::call) calls.push_back({.index = calls_[choice]++, .beginning = &event});
      if (event.kind != ReplyEvent::Kind::arguments) continue;
      if (calls.empty()) calls.push_back({.index = calls_[choice] - 1});
      calls.back().arguments += event.text;
    }
    json += stream_ ? R"("delta":{"content":)" : R"("message":{"role":"assistant","refusal":null,"content":)";
    output.text.empty() && !calls.empty() ? void(json += "null") : append_string(json, output.text);
    if (!reasoning.empty()) {
      // Clients are split between the two names.
      const std::string quoted = quoted_json(reasoning);
      json.append(R"(,"reasoning_content":)").append(quoted).append(R"(,"reasoning":)").append(quoted);
    }
    if (!calls.empty()) {
      json += R"(,"tool_calls":[)";
      append_each(json, calls, [&](const CallPart& part) { json += call_json(part); });
      json += ']';
    }
    json += '}';
  }

  // The stream helper joins the strings that repeat, so the id and the name come once.
  std::string call_json(const CallPart& part) const {
    JsonObject call, function;
    if (stream_) call.integer("index", part.index);
    if (part.beginning) {
      call.text("id", part.beginning->id).text("type", "function");
      function.text("name", part.beginning->text);
    }
    return call.object("function", function.text("arguments", part.arguments)).str();
  }

  bool has_called(std::size_t choice) const override { return calls_[choice] > 0; }

  void append_logprobs(std::string& json, std::size_t choice, const Output& output) override {
    std::span tokens = output.tokens;
    // An answer that may hold only one call ends with it, and has no end-of-sequence token to leave out.
    if (output.finish == FinishReason::end_of_sequence && !tokens.empty() &&
        (!has_called(choice) || engine_.is_special(tokens.back().id))) {
      tokens = tokens.first(tokens.size() - 1);
    }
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

  std::vector<std::int64_t> calls_;  // How many each choice has begun.
  bool stream_;
};

}  // namespace

void complete_chat(const Exchange& exchange, const Field& body) {
  Call call = read_chat_completion(exchange, body);
  auto reply = std::make_unique<ChatReply>(call);
  start_job(call.model, std::move(call.job), std::move(reply), exchange.responder);
}

}  // namespace bolide::server::openai
