#include "bolide/engine.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <utility>

#include "core/error.h"
#include "core/output.h"
#include "engine/adapters/cache.h"
#include "engine/beam_stops.h"
#include "engine/choices.h"
#include "engine/executor_options.h"
#include "engine/formats.h"
#include "engine/load.h"
#include "engine/output_thread.h"
#include "engine/sampling.h"
#include "engine/step_mix.h"
#include "engine/stream.h"
#include "executor/executor.h"
#include "text/reply/constraint.h"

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
    is_over_ = output.is_last();
    return output;
  }

  bool is_over() const { return is_over_; }

  void drain() {
    while (!is_over_) take();
  }

 private:
  std::mutex mutex_;
  std::condition_variable arrived_;
  std::deque<Output> outputs_;
  bool is_over_ = false;
};

// Takes the prompt out of the request.
EncodedPrompt encode_prompt(const TextModel& text, Request& request, std::optional<std::int64_t> max_context) {
  EncodedPrompt prompt = text.encode(std::move(request.prompt), request.truncate ? std::nullopt : max_context,
                                     request.add_special_tokens, request.reply);
  if (request.truncate) prompt.keep_last(*request.truncate);
  return prompt;
}

// The executor may run on for a few steps after a stop string, by when the caller may have freed what its callback
// uses.
LogitsCallback end_with_request(LogitsCallback on_logits, OutputCallback& on_output) {
  struct Gate {
    std::mutex mutex;
    LogitsCallback callback;
  };
  const auto gate = std::make_shared<Gate>();
  gate->callback = std::move(on_logits);
  on_output = [gate, deliver = std::move(on_output)](Output&& output) {
    if (output.is_last()) {
      const std::lock_guard lock(gate->mutex);
      gate->callback = nullptr;
    }
    deliver(std::move(output));
  };
  return [gate](std::span<const Token> tokens, std::span<float> logits) {
    const std::lock_guard lock(gate->mutex);
    if (gate->callback) gate->callback(tokens, logits);
  };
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

  std::shared_ptr<const Controls> controls(const Sampling& sampling, std::size_t prompt_length,
                                           int virtual_tokens) const {
    return controls_for(sampling, {.defaults = loaded.validator.generation,
                                   .tokenizer = loaded.text.tokenizer(),
                                   .vocabulary = loaded.validator.model.vocabulary,
                                   .prompt_length = static_cast<int>(prompt_length),
                                   .virtual_tokens = virtual_tokens});
  }

  void add_search(Job& job, const Request& request, const EncodedPrompt& prompt, bool continues_prompt) const {
    const auto vocabulary = static_cast<int>(loaded.validator.model.vocabulary);
    const std::shared_ptr<SearchOptions> search = search_for(request, loaded.validator.generation, vocabulary);
    if (!search) return;
    // Only a reply's parser knows where a stop counts, so then it cuts the text of beams that have run on.
    BeamStops stops(loaded.text, request,
                    continues_prompt ? std::span<const Token>(job.prompt) : std::span<const Token>());
    if (!stops.empty() && (!prompt.reply || prompt.reply->is_plain())) search->is_stopped = std::move(stops);
    job.search = search;
    job.choice = {.alternatives = job.choice.alternatives};
    if (request.max_tokens) return;
    job.max_tokens = static_cast<int>(std::clamp<std::int64_t>(executor.room_for_beams(job), 1, job.max_tokens));
  }

  const LoadedModel loaded;
  const StreamContext streams;
  std::atomic<RequestId> next_id = 1;
  Formats formats{loaded.text.tokenizer(), static_cast<int>(loaded.validator.model.vocabulary),
                  loaded.validator.generation.eos_tokens};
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
  // An answer in a chat starts a text of its own, which has no leading space. A format counts that space, so it stays.
  const Chat* chat = std::get_if<Chat>(&request.prompt);
  const bool continues_prompt = !chat || chat->continue_final_message || request.format;
  EncodedPrompt prompt = encode_prompt(loaded.text, request,
                                       loaded.validator.rolling.of(request) ? kMaxRollingPrompt : model().max_context);
  if (prompt.reply) reply::constrain(*prompt.reply, request.format);
  const RequestId id = implementation_->next_id.fetch_add(ids_for(request));
  auto adapter = request.adapter.empty() ? nullptr : implementation_->adapters.claim(request.adapter);
  Job job = loaded.validator.make_job(id, request, std::move(prompt.tokens), std::move(adapter));
  job.controls = implementation_->controls(request.sampling, job.prompt.size(), job.virtual_tokens());
  if (request.on_logits) job.on_logits = end_with_request(std::move(request.on_logits), on_output);
  if (request.stop.empty()) request.stop = loaded.validator.generation.stop_strings;
  if (request.format) job.constraint = implementation_->formats.constrain(std::move(*request.format));
  implementation_->add_search(job, request, prompt, continues_prompt);
  const auto make_stream = [&](const Job& own, OutputCallback callback) {
    return std::make_shared<Stream>(implementation_->streams, own, continues_prompt, request, prompt.text, prompt.reply,
                                    std::move(callback));
  };
  std::vector<Job> jobs =
      jobs_for(std::move(job), request, implementation_->streams, make_stream, std::move(on_output));
  implementation_->executor.submit(jobs);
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
    while (!mailbox->is_over()) {
      bool goes_on = !is_interrupted || !is_interrupted();
      if (goes_on && mailbox->wait_briefly()) {
        Output part = mailbox->take();
        goes_on = !on_output || on_output(part);
        if (part.error) throw *part.error;
        if (part.choice == 0) join_output(whole, std::move(part));
      }
      if (goes_on || mailbox->is_over()) continue;
      cancel(id);
      mailbox->drain();
      whole.finish = FinishReason::cancelled;
    }
  } catch (...) {
    cancel(id);
    mailbox->drain();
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

StepProfile Engine::profile_step(const StepMix& mix, const Sampling& sampling) {
  check_sampling(sampling);
  const Choice choice = choice_for(sampling, implementation_->loaded.validator.generation, model().vocabulary);
  const std::shared_ptr<const Controls> controls =
      implementation_->controls(sampling, /*prompt_length=*/0, /*virtual_tokens=*/0);
  StepProfile profile;
  implementation_->executor.borrow_runner([&](Runner& runner) {
    profile = profile_mix(runner, model(), mix, implementation_->adapters, choice, controls.get());
  });
  return profile;
}

}  // namespace bolide
