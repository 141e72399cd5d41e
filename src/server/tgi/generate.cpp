#include <algorithm>
#include <numeric>

#include "server/json_writer.h"
#include "server/tgi/request.h"
#include "server/tgi/tgi.h"
#include "text/tokenizer/utf8.h"

namespace bolide::server::tgi {
namespace {

using Clock = std::chrono::steady_clock;

std::string tgi_error_json(const Failure& failure) {
  const bool is_mistake = failure.status == 400 || failure.status == 404;
  const std::string_view type = is_mistake              ? "validation"
                                : failure.status == 401 ? "unauthorized"
                                : failure.status == 429 ? "overloaded"
                                : failure.status == 503 ? "incomplete_generation"
                                                        : "generation";
  const std::string opening = is_mistake ? "Input validation error: " : "";
  return JsonObject().text("error", opening + failure.message).text("error_type", type).str();
}

// Gives each token of a choice its own text, such that those that are not special add up to the generated text.
class Speller {
 public:
  Speller(const Engine& engine, bool skips_special) : engine_(engine), skips_special_(skips_special) {}

  // `text` is the whole generated text if this is the last token, or else null.
  std::string spell(Token token, const std::string* text) {
    if (engine_.is_special(token)) {
      std::string name = engine_.token_bytes(token);
      if (!skips_special_) spelled_ += name.size();
      return name;
    }
    if (text) return text->substr(std::min(spelled_, text->size()));  // A stop string may have ended within it.
    held_ += engine_.token_bytes(token);
    std::string piece;
    for (bool is_broken = true; is_broken;) {
      const tokenization::Validity validity = tokenization::check_utf8(held_);
      is_broken = validity.broken > 0;
      piece.append(held_, 0, validity.valid) += is_broken ? tokenization::kReplacementCharacter : "";
      held_.erase(0, validity.valid + validity.broken);
    }
    spelled_ += piece.size();
    return piece;
  }

 private:
  const Engine& engine_;
  bool skips_special_;  // The generated text does.
  std::string held_;    // The start of a character.
  std::size_t spelled_ = 0;
};

class GenerateReply final : public ReplyFormat {
 public:
  explicit GenerateReply(const Call& call)
      : engine_(call.model.engine),
        received_(call.received),
        characters_(count_characters(std::get<std::string>(call.job.prompts.front()))),
        prefix_(call.full_text ? std::get<std::string>(call.job.prompts.front()) : ""),
        details_(call.details),
        in_array_(call.in_array),
        speller_(engine_, call.job.settings.skip_special_tokens),
        candidates_(call.job.choices()) {}

  void on_queued() override { queued_ = Clock::now(); }

  Headers stream_headers() override {
    return {{"x-compute-type", engine_.memory_plan().device.kind == "cuda" ? "gpu+optimized" : "cpu"},
            {"x-compute-characters", std::to_string(characters_)}};
  }

  void append_events(std::string& events, std::size_t, const Output& output) override {
    text_ += output.text;
    for (const ScoredToken& token : output.tokens) {
      const bool is_last = output.finish && &token == &output.tokens.back();
      open_event(events);
      append_token(events, token.id, speller_.spell(token.id, is_last ? &text_ : nullptr), token.logprob);
      if (!token.top.empty()) append_top(events += R"(,"top_tokens":)", token);
      is_last ? close_last_event(events, output) : void(events += ",\"generated_text\":null,\"details\":null}\n\n");
    }
    if (!output.finish || !output.tokens.empty()) return;
    // The end must come with a token, even if a time limit or a search for stop tokens brought it alone.
    open_event(events);
    events += R"({"id":0,"text":"","logprob":null,"special":true})";
    close_last_event(events, output);
  }

  std::string last_events(const Usage&) override { return ""; }

  std::string failure_event(const Failure& failure) override { return "data: " + tgi_error_json(failure) + "\n\n"; }

  // Returns the choice's details.
  std::string whole_choice(std::size_t choice, const Output& output) override {
    const double sum = std::transform_reduce(output.tokens.begin(), output.tokens.end(), 0.0, std::plus(),
                                             [](const ScoredToken& token) { return token.logprob.value_or(0); });
    candidates_[choice] = {.text = prefix_ + output.text,
                           .mean_logprob = sum / static_cast<double>(std::max<std::size_t>(output.tokens.size(), 1)),
                           .output_tokens = output.usage.output_tokens,
                           .queue_seconds = output.stats.queue_seconds};
    return details_ ? whole_details(output).str() : "";
  }

  HttpResponse whole_reply(std::span<const std::string> details, const Usage& usage) override {
    const std::size_t best = std::ranges::max_element(candidates_, {}, &Finished::mean_logprob) - candidates_.begin();
    JsonObject reply = JsonObject().text("generated_text", candidates_[best].text);
    if (details_) {
      std::vector<std::string> others;
      for (std::size_t choice = 0; choice < candidates_.size(); ++choice) {
        if (choice == best) continue;
        others.push_back(JsonObject().text("generated_text", candidates_[choice].text).merge(details[choice]).str());
      }
      JsonObject all = JsonObject().merge(details[best]);
      reply.object("details", others.empty() ? all : all.json("best_of_sequences", json_array(others)));
    }
    return {.headers = whole_headers(candidates_[best], usage),
            .body = in_array_ ? '[' + reply.str() + ']' : reply.str()};
  }

  HttpResponse failure_reply(const Failure& failure) override { return error_response(failure); }

 private:
  struct Finished {
    std::string text;
    double mean_logprob = 0;
    std::int64_t output_tokens = 0;
    double queue_seconds = 0;
  };

  static JsonObject ending(const Output& output) {
    return JsonObject()
        .text("finish_reason", is_cut_short(output.finish)                  ? "length"
                               : output.finish == FinishReason::stop_string ? "stop_sequence"
                                                                            : "eos_token")
        .integer("generated_tokens", output.usage.output_tokens)
        .json("seed", output.seed ? std::to_string(*output.seed) : "null");
  }

  static void open_token(std::string& json, Token id, std::string_view text, std::optional<float> logprob) {
    append_integer(json += R"({"id":)", id);
    append_string(json += R"(,"text":)", text);
    json += R"(,"logprob":)";
    logprob ? append_logprob(json, *logprob) : void(json += "null");
  }

  void append_token(std::string& json, Token id, std::string_view text, std::optional<float> logprob) const {
    open_token(json, id, text, logprob);
    json += engine_.is_special(id) ? R"(,"special":true})" : R"(,"special":false})";
  }

  void append_top(std::string& json, const ScoredToken& token) const {
    append_each(json += '[', token.top, [&](const Candidate& candidate) {
      append_token(json, candidate.id, engine_.token_bytes(candidate.id), candidate.logprob);
    });
    json += ']';
  }

  void open_event(std::string& events) {
    append_integer(events += R"(data: {"index":)", ++index_);
    events += R"(,"token":)";
  }

  void close_last_event(std::string& events, const Output& output) const {
    append_string(events += R"(,"generated_text":)", prefix_ + text_);
    events += R"(,"details":)";
    events.append(details_ ? ending(output).integer("input_length", output.usage.prompt_tokens).str() : "null") +=
        "}\n\n";
  }

  JsonObject whole_details(const Output& output) const {
    std::string prefill = "[", tokens = "[", top = "[";
    append_each(prefill, output.prompt, [&](const ScoredToken& token) {
      open_token(prefill, token.id, engine_.token_bytes(token.id), token.logprob);
      prefill += '}';
    });
    Speller speller = speller_;
    append_each(tokens, output.tokens, [&](const ScoredToken& token) {
      const bool is_last = &token == &output.tokens.back();
      append_token(tokens, token.id, speller.spell(token.id, is_last ? &output.text : nullptr), token.logprob);
    });
    JsonObject details = ending(output).json("prefill", prefill + ']').json("tokens", tokens + ']');
    if (output.tokens.empty() || output.tokens.front().top.empty()) return details;
    append_each(top, output.tokens, [&](const ScoredToken& token) { append_top(top, token); });
    return details.json("top_tokens", top + ']');
  }

  Headers whole_headers(const Finished& best, const Usage& usage) {
    const double total = std::chrono::duration<double>(Clock::now() - received_).count();
    const double validation = std::chrono::duration<double>(queued_ - received_).count();
    const double inference = std::max(total - validation - best.queue_seconds, 0.0);
    const auto milliseconds = [](double seconds) { return std::to_string(static_cast<std::int64_t>(seconds * 1000)); };
    Headers headers = stream_headers();
    headers.insert(headers.end(),
                   {{"x-compute-time", std::to_string(total)},
                    {"x-total-time", milliseconds(total)},
                    {"x-validation-time", milliseconds(validation)},
                    {"x-queue-time", milliseconds(best.queue_seconds)},
                    {"x-inference-time", milliseconds(inference)},
                    {"x-time-per-token", milliseconds(inference / std::max<double>(best.output_tokens, 1))},
                    {"x-prompt-tokens", std::to_string(usage.prompt_tokens)},
                    {"x-generated-tokens", std::to_string(best.output_tokens)}});
    return headers;
  }

  const Engine& engine_;
  const Clock::time_point received_;
  const std::int64_t characters_;
  const std::string prefix_;  // The prompt, if the full text is asked for.
  const bool details_;
  const bool in_array_;
  Clock::time_point queued_;
  Speller speller_;  // Each unstreamed choice has a copy.
  // Of a stream.
  std::string text_;
  std::int64_t index_ = 0;

  std::vector<Finished> candidates_;
};

void start(const Exchange& exchange, const Field& body, Entry entry) {
  Call call = read_call(exchange, body, entry);
  auto reply = std::make_unique<GenerateReply>(call);
  start_job(call.model, std::move(call.job), std::move(reply), exchange.responder);
}

}  // namespace

HttpResponse error_response(const Failure& failure) {
  HttpResponse response = failure_response(failure, tgi_error_json(failure));
  if (failure.status == 400 || failure.status == 404) response.status = 422;
  if (failure.status == 500) response.status = 424;
  return response;
}

void generate(const Exchange& exchange, const Field& body) { start(exchange, body, Entry::generate); }

void generate_stream(const Exchange& exchange, const Field& body) { start(exchange, body, Entry::generate_stream); }

void generate_either(const Exchange& exchange, const Field& body) { start(exchange, body, Entry::root); }

}  // namespace bolide::server::tgi
