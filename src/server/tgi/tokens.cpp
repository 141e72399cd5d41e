#include <algorithm>

#include "core/error.h"
#include "server/controls.h"
#include "server/json_writer.h"
#include "server/openai/request.h"
#include "server/tgi/request.h"
#include "server/tgi/tgi.h"
#include "text/prompt_text.h"
#include "text/tokenizer/utf8.h"

namespace bolide::server::tgi {
namespace {

// How far past its expected place a token is looked for, where the tokenizer dropped or changed some text.
constexpr std::size_t kSearchBytes = 32;

// Where each token is in the text, found by spelling it. A token that is not there, such as BOS, has an empty range.
std::vector<ByteRange> locate(const Engine& engine, std::span<const Token> tokens, std::string_view text) {
  std::vector<ByteRange> ranges;
  std::size_t position = 0;
  for (const Token token : tokens) {
    std::string bytes = engine.token_bytes(token);
    const std::string_view rest = text.substr(position);
    // Many tokenizers put a space before the first word.
    if (bytes.starts_with(' ') && !rest.starts_with(bytes)) bytes.erase(0, 1);
    const bool may_be_added = engine.is_special(token) && !rest.starts_with(' ');
    const std::size_t found = rest.substr(0, bytes.size() + (may_be_added ? 0 : kSearchBytes)).find(bytes);
    const std::size_t begin = found == rest.npos ? position : position + found;
    position = found == rest.npos ? position : begin + bytes.size();
    ranges.push_back({begin, position});
  }
  // As in the tokenizers library, part of a character stands for all of it.
  for (auto& [begin, end] : ranges) {
    while (begin < end && tokenization::is_continuation(text[begin])) --begin;
    while (begin < end && end < text.size() && tokenization::is_continuation(text[end])) ++end;
  }
  return ranges;
}

// A token's entry or text can be fifty times as long as what asked for it.
void check_reply_size(const ServedModel& model, std::size_t bytes) {
  if (bytes <= model.limits.max_unread_bytes) return;
  fail(ErrorCode::invalid_argument, "the reply would exceed the limit of {} bytes: send less at a time",
       model.limits.max_unread_bytes);
}

struct Located {
  std::string text;
  std::string tokens_json;
};

// The whole prompt is located, and then the tokens that truncation keeps are listed.
Located locate_prompt(const ServedModel& model, Job job) {
  const std::optional<std::int64_t> truncate = job.settings.truncate;
  if (truncate > 0) job.settings.truncate.reset();
  PreparedPrompt prompt = prepare_prompt(model, std::move(job));
  const std::string_view text = prompt.text.value();
  const std::vector<ByteRange> ranges = locate(model.engine, prompt.tokens, text);
  const std::int64_t count = std::ssize(ranges);
  std::string json = "[";
  for (std::int64_t index = count - std::min(count, truncate.value_or(count)); index < count; ++index) {
    const auto [begin, end] = ranges[index];
    JsonObject token = JsonObject().integer("id", prompt.tokens[index]).text("text", text.substr(begin, end - begin));
    token.integer("start", static_cast<std::int64_t>(begin)).integer("stop", static_cast<std::int64_t>(end));
    json.append(json.size() > 1 ? "," : "") += token.str();
    check_reply_size(model, json.size());
  }
  return {.text = std::move(*prompt.text), .tokens_json = json + ']'};
}

}  // namespace

void tokenize(const Exchange& exchange, const Field& body) {
  const Fields fields(body);
  if (!fields.contains("prompt") && !fields.contains("messages")) {
    Call call = read_call(exchange, body, Entry::generate);
    return exchange.responder->send({.body = locate_prompt(call.model, std::move(call.job)).tokens_json});
  }
  openai::Call call = fields.contains("prompt") ? openai::read_completion(exchange, body)
                                                : openai::read_chat_completion(exchange, body);
  if (call.job.prompts.size() > 1) Fields(body)["prompt"].refuse("must be one prompt");
  const std::vector<Token> tokens = prepare_prompt(call.model, std::move(call.job)).tokens;
  std::string ids = "[";
  append_each(ids, tokens, [&](Token id) { append_integer(ids, id); });
  JsonObject reply = JsonObject().integer("count", std::ssize(tokens));
  reply.integer("max_model_len", call.model.engine.model().max_context).json("tokens", ids + ']');
  exchange.responder->send({.body = reply.str()});
}

void tokenize_chat(const Exchange& exchange, const Field& body) {
  openai::Call call = openai::read_chat_completion(exchange, body);
  const Located prompt = locate_prompt(call.model, std::move(call.job));
  exchange.responder->send(
      {.body = JsonObject().json("tokenize_response", prompt.tokens_json).text("templated_text", prompt.text).str()});
}

void detokenize(const Exchange& exchange, const Field& body) {
  Fields fields(body);
  const ServedModel model = read_model(exchange, fields);
  const std::vector<Token> tokens = fields["tokens"].required().tokens();
  const bool skips = fields["skip_special_tokens"].boolean().value_or(false);
  fields.finish();
  std::size_t bytes = 0;
  for (const Token token : tokens) {
    if (token < model.engine.model().vocabulary)
      check_reply_size(model, bytes += model.engine.token_bytes(token).size());
  }
  exchange.responder->send({.body = JsonObject().text("prompt", model.engine.detokenize(tokens, skips)).str()});
}

void show_tokenizer(const Exchange& exchange) {
  const Engine& engine = exchange.model().engine;
  const auto name = [&](std::optional<Token> token) { return token ? engine.token_bytes(*token) : ""; };
  const NamedTokens named = engine.named_tokens();
  exchange.responder->send(
      {.body =
           JsonObject().optional_text("bos_token", name(named.bos)).optional_text("eos_token", name(named.eos)).str()});
}

}  // namespace bolide::server::tgi
