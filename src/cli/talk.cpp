// `generate` and `chat`.
#include <unistd.h>

#include <atomic>
#include <csignal>

#include "bolide/engine.h"
#include "cli/commands.h"
#include "cli/input.h"
#include "cli/terminal.h"
#include "core/error.h"
#include "core/output.h"
#include "server/generation.h"

namespace bolide::cli {
namespace {

// While one exists, the first Ctrl-C is only recorded. The second ends the program.
class InterruptTrap {
 public:
  InterruptTrap() {
    sprung_ = false;
    struct sigaction action{};
    action.sa_handler = [](int) { sprung_ = true; };
    action.sa_flags = SA_RESETHAND | SA_RESTART;
    sigaction(SIGINT, &action, &previous_);
  }
  ~InterruptTrap() { sigaction(SIGINT, &previous_, nullptr); }
  InterruptTrap(const InterruptTrap&) = delete;
  InterruptTrap& operator=(const InterruptTrap&) = delete;

  bool sprung() const { return sprung_; }

 private:
  static inline std::atomic<bool> sprung_;  // A signal handler can reach nothing else.
  struct sigaction previous_{};
};

// A line for each token: its id, its bytes in quotes and its log-probability, and the same for the likeliest.
std::string scores_text(const Engine& engine, const Output& part) {
  const auto fields = [&](Token id, std::optional<float> logprob) {
    return fmt::format("{}\t{:?}\t{}", id, engine.token_bytes(id), logprob ? fmt::format("{}", *logprob) : "");
  };
  std::string text;
  for (const auto* tokens : {&part.prompt, &part.tokens}) {
    for (const ScoredToken& token : *tokens) {
      text += fields(token.id, token.logprob);
      for (const Candidate& other : token.top) text += '\t' + fields(other.id, other.logprob);
      text += '\n';
    }
  }
  return text;
}

void explain_ending(const Output& answer, bool limited) {
  if (answer.finish == FinishReason::length) {
    note(fmt::format("[cut off after {} tokens: {}]", answer.usage.output_tokens,
                     limited ? "raise --max-tokens for more" : "the model's context is full"));
  }
  if (answer.finish == FinishReason::timed_out) note("[cut off: raise --time-limit for more]");
}

// Prints the answer as it comes, and ends its last line. Returns what was shown.
std::string stream_answer(Engine& engine, Request request, const std::function<bool()>& is_interrupted = {}) {
  const bool limited = request.max_tokens.has_value(), shows_scores = request.logprobs.has_value();
  std::string shown;
  const auto show = [&](const Output& part) {
    const std::string text = shows_scores ? scores_text(engine, part) : part.text;
    print(text);
    shown += text;
    if (part.error && !shown.empty() && !shown.ends_with('\n')) print("\n");
    return true;
  };
  const Output answer = engine.generate(std::move(request), show, is_interrupted);
  if (!shown.ends_with('\n')) print("\n");
  explain_ending(answer, limited);
  return shown;
}

// Prints each under a heading, once all have ended.
void print_answers(Engine& engine, const Request& request) {
  std::vector<Output> answers;
  engine.generate(request, [&](const Output& part) {
    answers.resize(request.n);
    join_output(answers[part.choice], Output(part));
    return true;
  });
  for (const Output& answer : answers) {
    const std::string score = answer.score ? fmt::format(", score {:.3f}", *answer.score) : "";
    const std::string text = request.logprobs ? scores_text(engine, answer) : answer.text;
    print(
        fmt::format("[{} of {}{}]\n{}{}", answer.choice + 1, request.n, score, text, text.ends_with('\n') ? "" : "\n"));
    explain_ending(answer, request.max_tokens.has_value());
  }
}

Request settings_of(const TalkOptions& options) {
  Request request = options.settings;
  const std::vector<AdapterSource>& adapters = options.engine.adapters;
  if (!request.adapter.empty() || adapters.empty()) return request;
  if (adapters.size() > 1)
    fail(ErrorCode::invalid_argument, "there are {} adapters: choose one with --adapter", adapters.size());
  request.adapter = adapters.front().name;
  return request;
}

Chat start_chat(const TalkOptions& options) {
  Chat chat;
  if (options.system) chat.messages.push_back({.role = "system", .content = *options.system});
  return chat;
}

}  // namespace

int run_generate(const GenerateOptions& options) {
  if (!options.prompt && isatty(STDIN_FILENO)) {
    fail(ErrorCode::invalid_argument, "there is no prompt: give --prompt TEXT, or pipe it to standard input");
  }
  const std::string text = options.prompt ? *options.prompt : read_input();
  if (!options.prompt && text.empty()) {
    fail(ErrorCode::invalid_argument, "there is no prompt: --prompt is not given, and standard input is empty");
  }

  Request request = settings_of(options.talk);
  Engine engine(options.talk.engine);
  if (engine.model().has_chat_template && !options.raw) {
    Chat chat = start_chat(options.talk);
    chat.messages.push_back({.role = "user", .content = text});
    request.prompt = std::move(chat);
  } else if (options.talk.system) {
    fail(ErrorCode::unsupported, "--system needs a chat template, and {} has none", options.talk.engine.model);
  } else {
    request.prompt = text;
  }
  const auto answer = [&](Request ready) {
    ready.n > 1 ? print_answers(engine, ready) : void(stream_answer(engine, std::move(ready)));
  };
  if (request.max_tokens) {
    answer(std::move(request));
  } else {
    request.max_tokens = kDefaultMaxTokens;
    server::run_within_context(std::move(request), answer);
  }
  return 0;
}

int run_chat(const TalkOptions& options) {
  const Request settings = settings_of(options);
  const LineReader lines;
  Engine engine(options.engine);
  if (!engine.model().has_chat_template) {
    fail(ErrorCode::unsupported, "{} has no chat template: use `bolide generate` to continue a text",
         options.engine.model);
  }
  if (lines.interactive()) note("Ctrl-C stops a reply, /clear starts afresh, /exit or Ctrl-D leaves.");

  Chat chat = start_chat(options);
  for (std::optional<std::string> line; (line = lines.next()) && *line != "/exit";) {
    if (*line == "/clear") chat = start_chat(options);
    if (*line == "/clear" || line->empty()) continue;
    chat.messages.push_back({.role = "user", .content = *line});
    Request request = settings;
    request.prompt = chat;
    try {
      const InterruptTrap trap;
      std::string answer = stream_answer(engine, std::move(request), [&] { return trap.sprung(); });
      if (trap.sprung() && answer.empty()) {
        chat.messages.pop_back();  // Or the next message would wait for the same long prompt.
      } else {
        chat.messages.push_back({.role = "assistant", .content = std::move(answer)});
      }
    } catch (const Error& error) {
      if (!lines.interactive() || error.code() != ErrorCode::context_overflow) throw;
      chat.messages.pop_back();
      note(fmt::format("[{}; /clear starts afresh]", error.what()));
    }
  }
  return 0;
}

}  // namespace bolide::cli
