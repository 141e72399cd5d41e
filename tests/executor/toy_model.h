// A model whose every token is a hash of all the cache entries before it, on a device that puts off its work for as
// long as it may. A wrong page, slot, position or order therefore changes the output.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "bolide/request.h"
#include "runtime/runner.h"

namespace bolide::toy {

inline constexpr int kVocabulary = 32;
// Spoils the cache entries of its whole chunk, as an overflow can. Logits that depend on one are not finite.
inline constexpr Token kPoison = 1000;

// What stands for the one logit and the log-probability of the token after these.
float score_after(std::span<const Token> tokens);
Token token_after(std::span<const Token> tokens, std::uint64_t seed);
// What a mask makes of a token.
Token nearest_allowed(Token token, std::uint32_t mask);

struct Options {
  StepLimits limits{.rows = 16, .outputs = 8, .spans = 8, .pages = 1024};
  int pages = 64;
  int page_size = 4;
  // If set, a second state has this window and this many pages, and the device fails if it differs from the first.
  int window = 0;
  int window_pages = pages;
  bool computes = true;                       // Otherwise every token is 0, at no cost.
  std::int64_t most_logit_bytes = INT64_MAX;  // That the host has room for.
};

class Model {
 public:
  explicit Model(const Options& options);

  Runner& runner() { return *runner_; }

  // Called on the executor's thread as each step runs. If it throws, the device has failed.
  std::function<void(const Step&)> on_step;

 private:
  std::unique_ptr<Device> device_;
  std::unique_ptr<Runner> runner_;
};

}  // namespace bolide::toy
