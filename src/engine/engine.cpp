#include "bolide/engine.h"

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <utility>

#include "core/error.h"
#include "core/output.h"
#include "engine/adapters/cache.h"
#include "engine/executor_options.h"
#include "engine/load.h"
#include "engine/output_thread.h"
#include "engine/step_mix.h"
#include "engine/stream.h"
#include "executor/executor.h"

namespace bolide {
namespace {

// Carries a request's Outputs from the output thread to the thread that waits in generate().
class Mailbox {
 public:
  void put(Output&& output) {
    const std::lock_guard lock(mutex_);
    outputs_.push_back(std::move(output));
    arrived_.notify_one();
  }

  // Returns whether an Output has arrived.
  bool wait_briefly() {
    std::unique_lock lock(mutex_);
    return arrived_.wait_for(lock, std::chrono::milliseconds(20), [&] { return !outputs_.empty(); });
  }

  Output take() {
    std::unique_lock lock(mutex_);
    arrived_.wait(lock, [&] { return !outputs_.empty(); });
    Output output = std::move(outputs_.front());
    outputs_.pop_front();
    return output;
  }

 private:
  std::mutex mutex_;
  std::condition_variable arrived_;
  std::deque<Output> outputs_;
};

// Takes the prompt out of the request.
EncodedPrompt encode_prompt(const TextModel& text, Request& request, std::optional<std::int64_t> max_context) {
  EncodedPrompt prompt = text.encode(std::move(request.prompt), request.truncate ? std::nullopt : max_context,
                                     request.add_special_tokens, request.reply);
  if (request.truncate) prompt.keep_last(*request.truncate);
  return prompt;
}

}  // namespace

class Engine::Implementation {
 public:
  explicit Implementation(const EngineOptions& options)
      : loaded(load(options)),
        streams{.text = loaded.text,
                .cancel = [this](RequestId id) { executor.cancel(id); },
                .numeric_advice = loaded.validator.model.dtype == name_of(DType::f16)
                                      ? "; float16 overflows above 65504, so try the dtype bfloat16"
                                      : ""},
        adapters(*loaded.runner, loaded.memory.adapter_bytes, options),
        executor(*loaded.runner, executor_options(*loaded.runner, options, loaded.resident_pages),
                 [this](Report&& report) { output.post(std::move(report)); }) {
    adapters.start([this] { executor.notice_adapters(); });
  }

  const LoadedModel loaded;
  const StreamContext streams;
  std::atomic<RequestId> next_id = 1;
  OutputThread output;
  AdapterCache adapters;
  Executor executor;
};

Engine::Engine(const EngineOptions& options) : implementation_(std::make_unique<Implementation>(options)) {}

// The last callbacks may still call the engine, so they run before any of it is destroyed.
Engine::~Engine() {
  implementation_->adapters.stop();
  implementation_->executor.stop();
  implementation_->output.stop();
}

RequestId Engine::submit(Request request, OutputCallback on_output) {
  if (!on_output) fail(ErrorCode::invalid_argument, "a request needs an output callback");
  Validator::check(request);
  const LoadedModel& loaded = implementation_->loaded;
  // An answer in a chat starts a text of its own, which has no leading space.
  const Chat* chat = std::get_if<Chat>(&request.prompt);
  const bool continues_prompt = !chat || chat->continue_final_message;
  EncodedPrompt prompt = encode_prompt(loaded.text, request, model().max_context);
  const RequestId id = implementation_->next_id++;
  auto adapter = request.adapter.empty() ? nullptr : implementation_->adapters.claim(request.adapter);
  Job job = loaded.validator.make_job(id, request, std::move(prompt.tokens), std::move(adapter));
  job.recipient = std::make_unique<Stream>(implementation_->streams, job, continues_prompt, std::move(request),
                                           std::move(prompt.text), prompt.reply, std::move(on_output));
  implementation_->executor.submit(std::move(job));
  return id;
}

void Engine::cancel(RequestId id) { implementation_->executor.cancel(id); }

Output Engine::generate(Request request, const std::function<bool(const Output&)>& on_output,
                        const std::function<bool()>& is_interrupted) {
  if (implementation_->output.is_current()) {
    fail(ErrorCode::invalid_argument, "generate() would wait forever in an output callback: use submit()");
  }
  const auto mailbox = std::make_shared<Mailbox>();
  const RequestId id = submit(std::move(request), [mailbox](Output&& part) { mailbox->put(std::move(part)); });
  Output whole;
  try {
    while (!whole.finish) {
      bool goes_on = !is_interrupted || !is_interrupted();
      if (goes_on && mailbox->wait_briefly()) {
        Output part = mailbox->take();
        goes_on = !on_output || on_output(part);
        if (part.error) throw *part.error;
        join_output(whole, std::move(part));
      }
      if (goes_on || whole.finish) continue;
      cancel(id);
      while (!mailbox->take().finish) continue;
      whole.finish = FinishReason::cancelled;
    }
  } catch (...) {
    cancel(id);
    throw;
  }
  return whole;
}

std::vector<Token> Engine::tokenize(const Prompt& prompt) const {
  return implementation_->loaded.text.encode(prompt, /*max_context=*/std::nullopt).tokens;
}

PreparedPrompt Engine::prepare(Request request) const {
  Validator::check(request);
  EncodedPrompt prompt = encode_prompt(implementation_->loaded.text, request, /*max_context=*/std::nullopt);
  return {.tokens = std::move(prompt.tokens), .text = std::move(prompt.text)};
}

std::string Engine::detokenize(std::span<const Token> tokens, bool skip_special_tokens) const {
  for (const Token token : tokens) {
    if (token >= 0 && token < model().vocabulary) continue;
    fail(ErrorCode::invalid_argument, "token ids should be from 0 to {}, found {}", model().vocabulary - 1, token);
  }
  return implementation_->loaded.text.spell(tokens, skip_special_tokens);
}

bool Engine::is_special(Token token) const {
  const auto& tokenizer = implementation_->loaded.text.tokenizer();
  return tokenizer && tokenizer->is_special(token);
}

NamedTokens Engine::named_tokens() const {
  const auto& tokenizer = implementation_->loaded.text.tokenizer();
  return tokenizer ? NamedTokens{.bos = tokenizer->bos(), .eos = tokenizer->eos()} : NamedTokens{};
}

std::string Engine::token_bytes(Token token) const { return implementation_->loaded.text.token_bytes(token); }

AdapterInfo Engine::load_adapter(const std::string& name, const std::string& source) {
  return implementation_->adapters.load(name, source);
}

void Engine::unload_adapter(const std::string& name) { implementation_->adapters.unload(name); }

std::vector<AdapterInfo> Engine::adapters() const { return implementation_->adapters.list(); }

const ModelInfo& Engine::model() const { return implementation_->loaded.validator.model; }

const MemoryPlan& Engine::memory_plan() const { return implementation_->loaded.memory; }

EngineStats Engine::stats() const { return implementation_->executor.stats(); }

std::vector<StepStats> Engine::recent_steps() const { return implementation_->executor.recent_steps(); }

StepProfile Engine::profile_step(const StepMix& mix) {
  StepProfile profile;
  implementation_->executor.borrow_runner(
      [&](Runner& runner) { profile = profile_mix(runner, model(), mix, implementation_->adapters); });
  return profile;
}

}  // namespace bolide
