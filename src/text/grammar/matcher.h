// Formats compiled against a vocabulary, and the place of one output in its format. This is all that uses XGrammar.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "bolide/request.h"
#include "text/tokenizer/tokenizer.h"

namespace bolide {

// Usable from many threads at once. It learns the tokens of a grammar state when an output first gets there.
class CompiledFormat;

std::size_t memory_bytes(const CompiledFormat& format);

// Usable from many threads at once.
class FormatCompiler {
 public:
  // The model has `vocabulary` logits. A complete output may be followed by one of `end_tokens`.
  FormatCompiler(const Tokenizer& tokenizer, int vocabulary, const std::vector<Token>& end_tokens);
  ~FormatCompiler();

  // The format's texts are valid UTF-8.
  std::shared_ptr<const CompiledFormat> compile(const OutputFormat& format) const;

 private:
  struct Implementation;
  std::unique_ptr<Implementation> implementation_;
};

class Matcher {
 public:
  explicit Matcher(std::shared_ptr<const CompiledFormat> format);
  Matcher(const Matcher& other);
  ~Matcher();

  // Returns false, and stays where it is, if the token is not allowed. After an end token only those are.
  bool accept(Token token);
  // Sets bit t % 32 of word t / 32 if token t is allowed, and clears it otherwise.
  void fill(std::span<std::uint32_t> mask);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace bolide
