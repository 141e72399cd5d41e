#include <algorithm>

#include "server/json_writer.h"
#include "server/openai/openai.h"
#include "server/openai/reply.h"

namespace bolide::server::openai {
namespace {

class CompletionReply final : public Reply {
 public:
  explicit CompletionReply(const Call& call)
      : Reply(call, {.id_prefix = "cmpl-", .whole_object = "text_completion", .event_object = "text_completion"}),
        offsets_(call.job.choices()) {}

 private:
  struct Entry {
    const ScoredToken* token;
    std::string name;
    std::int64_t offset;
  };

  void append_content(std::string& json, std::size_t, const Output& output) override {
    json += R"("text":)";
    append_string(json, output.prompt_text.empty() ? output.text : output.prompt_text + output.text);
  }

  void append_logprobs(std::string& json, std::size_t choice, const Output& output) override {
    const std::vector<Entry> entries = list_tokens(output, offsets_[choice]);
    json += R"({"tokens":[)";
    append_each(json, entries, [&](const Entry& entry) { append_string(json, entry.name); });
    json += R"(],"token_logprobs":[)";
    append_each(json, entries, [&](const Entry& entry) {
      entry.token->logprob ? append_logprob(json, *entry.token->logprob) : void(json += "null");
    });
    json += R"(],"top_logprobs":[)";
    append_each(json, entries, [&](const Entry& entry) {
      entry.token->logprob ? append_top(json, *entry.token) : void(json += "null");
    });
    json += R"(],"text_offset":[)";
    append_each(json, entries, [&](const Entry& entry) { append_integer(json, entry.offset); });
    json += "]}";
  }

  std::vector<Entry> list_tokens(const Output& output, std::int64_t& offset) const {
    std::vector<Entry> entries;
    const auto list = [&](const std::vector<ScoredToken>& tokens) {
      for (const ScoredToken& token : tokens) {
        const std::string bytes = engine_.token_bytes(token.id);
        entries.push_back({&token, token_name(bytes), offset});
        offset += count_characters(bytes);
      }
    };
    if (!output.prompt.empty()) {
      list(output.prompt);
      // What tokens have beyond the text, a BOS or a leading space, is at the start.
      const std::int64_t excess = offset - count_characters(output.prompt_text);
      for (Entry& entry : entries) entry.offset = std::max<std::int64_t>(entry.offset - excess, 0);
      offset -= excess;
    }
    list(output.tokens);
    return entries;
  }

  // The likeliest tokens and the chosen one. Of two that read alike the likelier stays, or it could hide the maximum.
  void append_top(std::string& json, const ScoredToken& token) const {
    std::vector<std::string> names;
    const auto append = [&](Token id, float logprob) {
      std::string name = token_name(engine_.token_bytes(id));
      if (std::ranges::find(names, name) != names.end()) return;
      json += names.empty() ? '{' : ',';
      append_string(json, names.emplace_back(std::move(name)));
      json += ':';
      append_logprob(json, logprob);
    };
    for (const Candidate& candidate : token.top) append(candidate.id, candidate.logprob);
    append(token.id, *token.logprob);
    json += '}';
  }

  std::vector<std::int64_t> offsets_;  // Where each choice's next token starts in its text, in characters.
};

}  // namespace

void complete(const Exchange& exchange, const Field& body) {
  Call call = read_completion(exchange, body);
  auto reply = std::make_unique<CompletionReply>(call);
  start_job(call.model, std::move(call.job), std::move(reply), exchange.responder);
}

}  // namespace bolide::server::openai
