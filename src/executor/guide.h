// A sequence's constraint, and the mask for its next token. It belongs to the step loop, except from start() until
// work() returns. It follows accepted tokens only, so preemption does not concern it.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "executor/constraint.h"

namespace bolide {

class Guide {
 public:
  explicit Guide(std::shared_ptr<Constraint> constraint)
      : mask_words_(constraint->mask_words()), constraint_(std::move(constraint)) {}

  std::size_t mask_words() const { return mask_words_; }
  bool is_working() const { return state_ == State::working; }
  // Whether it has its mask, or has failed.
  bool is_done() const { return state_ == State::done; }
  // Whether it has missed a step, and would miss the next as well.
  bool is_stalled() const { return has_missed_ && (is_working() || (!is_done() && !constraint_->is_ready())); }

  // These four need it to be done.
  std::span<const std::uint32_t> mask() const { return mask_; }
  const std::optional<Error>& failure() const { return failure_; }
  void accept(Token token);
  // Another one, which has accepted the token.
  std::shared_ptr<Guide> after(Token token) const;

  void miss() { has_missed_ = true; }
  // Returns true if a worker must now call work().
  bool start();
  void work();

 private:
  enum class State { due, working, done };

  const std::size_t mask_words_;
  std::shared_ptr<Constraint> constraint_;
  std::optional<Token> newest_;
  std::vector<std::uint32_t> mask_;
  std::optional<Error> failure_;
  std::atomic<State> state_ = State::due;
  bool has_missed_ = false;
};

// A choice of a step that needs a mask.
struct GuidedChoice {
  int choice = 0;
  std::shared_ptr<Guide> guide;
  bool has_mask = false;  // Otherwise the sampler's answer means nothing.
  std::optional<Error> failure;
};

}  // namespace bolide
