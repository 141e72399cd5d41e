// An Engine without a model, for what a real one cannot be made to do on cue and for timing the HTTP layer alone.
//
// MODEL is the time of a step in microseconds. Tokens are bytes, and a request repeats its prompt, or its last message,
// a byte a step. Some prompts are cues: see `submit`, `advance` and `take_apart`. A request's
// no_repeat_ngram_size is the number of bytes in each of its steps. "<stall>" gets no token before SIGUSR1.
#include <algorithm>
#include <atomic>
#include <cmath>
#include <csignal>
#include <fstream>
#include <future>
#include <list>
#include <mutex>
#include <thread>
#include <unordered_set>

#include "bolide/check.h"
#include "bolide/engine.h"
#include "bolide/perplexity.h"
#include "bolide/quantize.h"
#include "bolide/watermark.h"
#include "core/error.h"
#include "core/output.h"

namespace bolide {
namespace {

std::atomic<bool> stall_is_over = false;

}  // namespace

class Engine::Implementation {
 public:
  struct Recipient {
    OutputCallback on_output;
    int open_choices;
  };

  struct Sequence {
    RequestId id;
    Request request;
    std::string text;
    std::shared_ptr<Recipient> recipient;
    int choice = 0;
    std::int64_t produced = 0;
    std::string held;
    ReplyEvent::Kind kind = ReplyEvent::Kind::content;
  };

  explicit Implementation(std::chrono::microseconds step)
      : thread([this, step](std::stop_token stop) { run(stop, step); }) {}

  void run(const std::stop_token& stop, std::chrono::microseconds step) {
    std::list<Sequence> running;
    for (auto next = std::chrono::steady_clock::now(); !stop.stop_requested();) {
      std::unordered_set<RequestId> ending;
      {
        const std::lock_guard lock(mutex);
        running.splice(running.end(), queued);
        ending.swap(cancelled);
        stats.running = std::ssize(running);
      }
      running.remove_if([&](Sequence& sequence) {
        if (sequence.text == "<stall>" && !stall_is_over && !ending.contains(sequence.id)) return false;
        Output output = ending.contains(sequence.id) ? Output{.finish = FinishReason::cancelled} : take_step(sequence);
        const bool finished = output.finish.has_value();
        output.choice = sequence.choice;
        if (finished) output.open_choices = --sequence.recipient->open_choices;
        sequence.recipient->on_output(std::move(output));
        return finished;
      });
      next = std::max(next + step, std::chrono::steady_clock::now());
      std::this_thread::sleep_until(running.empty() ? next + std::chrono::milliseconds(1) : next);
    }
  }

  Output take_step(Sequence& sequence) {
    Output output = advance(sequence);
    for (auto left = sequence.request.sampling.no_repeat_ngram_size.value_or(1); --left > 0 && !output.finish;) {
      join_output(output, advance(sequence));
    }
    return output;
  }

  // In a chat, the bytes 1 to 3 begin reasoning, content and a call of the named tool or of "f"; 4 ends the call, and 5
  // the answer.
  static void take_apart(Sequence& sequence, Output& output) {
    using enum ReplyEvent::Kind;
    const std::string piece = std::exchange(output.text, ""), &tool = sequence.request.reply->tool_name;
    if (piece == "\1" || piece == "\2") {
      sequence.kind = piece == "\1" ? reasoning : content;
    } else if (piece == "\3") {
      output.events.push_back({call, tool.empty() ? "f" : tool, "call" + std::to_string(sequence.produced)});
      sequence.kind = arguments;
    } else if (piece == "\4") {
      output.events.push_back({call_end});
      sequence.kind = content;
    } else if (piece == "\5") {
      output.finish = FinishReason::end_of_sequence;
    } else if (!piece.empty()) {
      output.events.push_back({sequence.kind, piece});
      if (sequence.kind == content) output.text = piece;
    }
    if (output.finish && sequence.kind == arguments) output.events.push_back({.kind = call_end, .incomplete = true});
  }

  Output advance(Sequence& sequence) {
    const std::string& text = sequence.text;
    failed = failed || (sequence.produced == 3 && text == "<device fault>");
    if (failed) return {.finish = FinishReason::error, .error = Error(ErrorCode::device, "<device fault>")};
    if (sequence.produced == 3 && text == "<not finite>") {
      return {.finish = FinishReason::error, .error = Error(ErrorCode::numeric, text)};
    }
    ++output_tokens;
    const auto byte = static_cast<unsigned char>(text[sequence.produced++ % text.size()]);
    Output output{.tokens = {{.id = byte}},
                  .usage = {.prompt_tokens = std::ssize(text), .output_tokens = sequence.produced}};
    if (sequence.request.logprobs) {
      // Tokens 256 apart read alike.
      output.tokens[0].logprob = -2;
      output.tokens[0].top = {{byte + 256, -1}, {byte, -2}, {0, -INFINITY}};
    }
    sequence.held += static_cast<char>(byte);
    if ((text[sequence.produced % text.size()] & 0xC0) != 0x80) output.text.swap(sequence.held);
    if (sequence.produced >= sequence.request.max_tokens.value_or(std::ssize(text)))
      output.finish = FinishReason::length;
    if (sequence.request.reply) take_apart(sequence, output);
    return output;
  }

  ModelInfo model{.dtype = "none", .vocabulary = 128, .max_context = 1 << 30, .has_chat_template = true};
  MemoryPlan plan{.device = {.name = "a script"}};
  std::mutex mutex;
  std::list<Sequence> queued;
  std::unordered_set<RequestId> cancelled;
  RequestId last_id = 0;
  EngineStats stats;
  std::atomic<bool> failed = false;
  std::atomic<std::int64_t> output_tokens = 0;
  std::jthread thread;
};

Engine::Engine(const EngineOptions& options)
    : implementation_(std::make_unique<Implementation>(std::chrono::microseconds(std::stoi(options.model)))) {
  std::signal(SIGUSR1, [](int) { stall_is_over = true; });
  // Loading lasts until this named pipe is closed.
  if (options.revision.starts_with('/')) std::ifstream(options.revision).get();
  if (options.revision != "download") return;
  for (int received = 0; received <= 5'000'000; received += 10'000)
    options.on_download({"weights", received, 5'000'000});
}

Engine::~Engine() = default;

RequestId Engine::submit(Request request, OutputCallback on_output) {
  const std::vector<Token> tokens = tokenize(request.prompt);
  const std::string text(tokens.begin(), tokens.end());
  if (text == "<queue full>") fail(ErrorCode::overloaded, "the queue is full");
  if (text == "<slow to tokenize>") std::this_thread::sleep_for(std::chrono::seconds(1));
  const std::lock_guard lock(implementation_->mutex);
  const RequestId id = ++implementation_->last_id;
  const auto recipient = std::make_shared<Implementation::Recipient>(std::move(on_output), request.n);
  for (int choice = 0; choice < request.n; ++choice) {
    implementation_->queued.push_back({id, request, text, recipient, choice});
  }
  return id;
}

void Engine::cancel(RequestId id) {
  const std::lock_guard lock(implementation_->mutex);
  implementation_->cancelled.insert(id);
}

Output Engine::generate(Request request, const std::function<bool(const Output&)>& on_output,
                        const std::function<bool()>& is_interrupted) {
  const auto last = std::make_shared<std::promise<Output>>();
  const RequestId id = implementation_->last_id + 1;
  submit(std::move(request), [&, last](Output&& output) {
    if (!on_output(output) || (is_interrupted && is_interrupted())) cancel(id);
    if (output.finish) last->set_value(std::move(output));
  });
  // ThreadSanitizer delivers no signal during an untimed wait for a future.
  std::future<Output> result = last->get_future();
  while (result.wait_for(std::chrono::milliseconds(10)) != std::future_status::ready) continue;
  return result.get();
}

std::vector<Token> Engine::tokenize(const Prompt& prompt) const {
  if (const auto* ids = std::get_if<std::vector<Token>>(&prompt)) return *ids;
  const auto* chat = std::get_if<Chat>(&prompt);
  const std::string& text = chat ? chat->messages.back().content : std::get<std::string>(prompt);
  return {text.begin(), text.end()};
}

PreparedPrompt Engine::prepare(Request request) const {
  const std::vector<Token> tokens = tokenize(request.prompt);
  return {.tokens = tokens, .text = detokenize(tokens)};
}

std::string Engine::detokenize(std::span<const Token> tokens, bool) const { return {tokens.begin(), tokens.end()}; }

bool Engine::is_special(Token) const { return false; }

NamedTokens Engine::named_tokens() const { return {}; }

std::string Engine::token_bytes(Token token) const { return {static_cast<char>(token)}; }

const ModelInfo& Engine::model() const { return implementation_->model; }

const MemoryPlan& Engine::memory_plan() const { return implementation_->plan; }

EngineStats Engine::stats() const {
  const std::lock_guard lock(implementation_->mutex);
  return {.waiting = std::ssize(implementation_->queued),
          .running = implementation_->stats.running,
          .failed = implementation_->failed,
          .progress = implementation_->output_tokens,
          .output_tokens = implementation_->output_tokens};
}

std::vector<StepStats> Engine::recent_steps() const { return {}; }

AdapterInfo Engine::load_adapter(const std::string&, const std::string&) {
  fail(ErrorCode::unsupported, "a script has no adapters");
}

void Engine::unload_adapter(const std::string&) { fail(ErrorCode::not_found, "a script has no adapters"); }

std::vector<AdapterInfo> Engine::adapters() const { return {}; }

StepProfile Engine::profile_step(const StepMix&, const Sampling&) {
  return {.seconds = 0.004,
          .kernels = {{.name = "reads", .launches = 10, .seconds = 0.001, .bytes = 1e9, .flops = 1e9},
                      {.name = "multiplies", .launches = 2, .seconds = 0.004, .bytes = 1e6, .flops = 1e11}},
          .bytes_per_second = 2e12,
          .flops_per_second = 1e14};
}

void check_options(const EngineOptions&) {}

void check_request(const Request&) {}

Inspection inspect(const EngineOptions&) { return {.problems = {"a script has no model"}}; }

QuantizeReport quantize_model(const QuantizeOptions&) { throw Error(ErrorCode::unsupported, "a script has no model"); }

WatermarkScore detect_watermark(const EngineOptions&, std::string_view, const Watermark&) {
  throw Error(ErrorCode::unsupported, "a script has no model");
}

PerplexityReport measure_perplexity(const PerplexityOptions&) {
  throw Error(ErrorCode::unsupported, "a script has no model");
}

}  // namespace bolide
