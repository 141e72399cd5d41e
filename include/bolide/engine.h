// A loaded model that serves many requests at once. Every method may be called from any thread.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "bolide/inspect.h"
#include "bolide/options.h"
#include "bolide/request.h"
#include "bolide/stats.h"

namespace bolide {

using RequestId = std::uint64_t;

// Called on the engine's output thread, in order, until an Output is_last(). It must not block.
using OutputCallback = std::function<void(Output&&)>;

struct PreparedPrompt {
  std::vector<Token> tokens;
  std::optional<std::string> text;  // What was tokenized, unless the prompt was ids or has been truncated.
};

// Those that tokenizer_config.json names.
struct NamedTokens {
  std::optional<Token> bos;
  std::optional<Token> eos;
};

class Engine {
 public:
  // Downloads the model if need be, and loads it.
  explicit Engine(const EngineOptions& options);
  // Cancels open requests and delivers their last Output.
  ~Engine();
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;

  // Checks, tokenizes and queues a request. If it throws, nothing was queued and the callback is never called.
  RequestId submit(Request request, OutputCallback on_output);
  // Does nothing if the request has finished.
  void cancel(RequestId id);
  // Runs a request to its end and returns its first choice; throws if any fails. `on_output` sees each part, on the
  // calling thread, and cancels the request by returning false. `is_interrupted` is asked every 20 ms, even while the
  // request is queued or in its prompt, and cancels it by returning true.
  Output generate(Request request, const std::function<bool(const Output&)>& on_output = {},
                  const std::function<bool()>& is_interrupted = {});

  // The ids that `submit` would give the model.
  std::vector<Token> tokenize(const Prompt& prompt) const;
  // The same for a whole request, whose options may change its prompt. The length is not checked.
  PreparedPrompt prepare(Request request) const;
  // Fails if an id is outside the vocabulary.
  std::string detokenize(std::span<const Token> tokens, bool skip_special_tokens = false) const;
  // Whether `skip_special_tokens` leaves a token out of the text.
  bool is_special(Token token) const;
  NamedTokens named_tokens() const;
  // The bytes that a token adds in the middle of a text, which may be part of a character. A control token's name.
  std::string token_bytes(Token token) const;

  // Downloads, reads and checks a LoRA adapter or a soft prompt on the calling thread. It replaces any of the same
  // name. The engine's options must have made room for adapters.
  AdapterInfo load_adapter(const std::string& name, const std::string& source);
  // Requests that are open keep the adapter that they were submitted with.
  void unload_adapter(const std::string& name);
  // In the order of their names.
  std::vector<AdapterInfo> adapters() const;

  const ModelInfo& model() const;
  const MemoryPlan& memory_plan() const;
  EngineStats stats() const;
  // The last 1,000 at most, oldest first.
  std::vector<StepStats> recent_steps() const;
  // Times one step. The engine must be idle; its prefix cache is cleared.
  StepProfile profile_step(const StepMix& mix, const Sampling& sampling = {.temperature = 0.8f});

 private:
  class Implementation;
  std::unique_ptr<Implementation> implementation_;
};

}  // namespace bolide
