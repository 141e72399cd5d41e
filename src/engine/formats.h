// Turns a request's OutputFormat into a Constraint for the executor. Usable from many threads at once.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "executor/constraint.h"
#include "text/grammar/format_cache.h"

namespace bolide {

class Formats {
 public:
  // The tokenizer outlives this.
  Formats(const std::optional<Tokenizer>& tokenizer, int vocabulary, const std::vector<Token>& end_tokens);

  // Does not wait for the compiler, whose errors come out of the constraint.
  std::unique_ptr<Constraint> constrain(OutputFormat format);

 private:
  int vocabulary_;
  std::optional<FormatCache> cache_;
};

}  // namespace bolide
