// Finds the first stop sequence in tokens that arrive one by one, as StopMatcher finds a string in text.
#pragma once

#include <span>
#include <vector>

#include "bolide/request.h"
#include "text/tokenizer/stop_strings.h"

namespace bolide {

class StopSequences {
 public:
  // The tokens are below 2^28.
  explicit StopSequences(const std::vector<std::vector<Token>>& sequences);

  // Returns the tokens that can no longer be part of a stop sequence. They are valid until the next call.
  std::span<const Token> push(Token token);
  // At the end of the output, returns those that were held back, unless a sequence has appeared.
  std::span<const Token> finish();
  // The sequence that has appeared, or nothing.
  std::vector<Token> matched() const;

 private:
  StopMatcher matcher_;
  std::vector<Token> released_;
};

}  // namespace bolide
