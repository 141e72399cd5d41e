// The tokens that are found in the text before the rest of it goes to the model.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "text/tokenizer/normalizer.h"
#include "text/tokenizer/regex.h"
#include "text/tokenizer/tokenizer.h"
#include "text/tokenizer/trie.h"
#include "text/tokenizer/vocabulary.h"

namespace bolide::tokenization {

// Collects added tokens and numbers them as `tokenizers` does, whatever ids the files give: a token that the model has
// keeps its id, and the others follow the model's in order.
class AddedTokenList {
 public:
  explicit AddedTokenList(const Vocabulary& vocabulary) : vocabulary_(vocabulary), next_id_(vocabulary.count()) {}

  // Adding a token again changes its flags, but it stays special.
  void add(AddedToken token);
  // Null if there is none.
  const AddedToken* find(const std::string& content) const;
  // In order of id.
  std::vector<AddedToken> tokens() const;

 private:
  const Vocabulary& vocabulary_;
  std::unordered_map<std::string, AddedToken> tokens_;
  Token next_id_;
};

class AddedVocabulary {
 public:
  enum class Pass { raw, normalized };

  // Unless `finds_special`, special tokens are never looked for.
  AddedVocabulary(std::vector<AddedToken> tokens, bool finds_special, const Normalizer& normalizer, Token model_end);

  // Cuts a segment at this pass's tokens, the leftmost and then the longest. The text between them goes to `on_text`,
  // and the tokens to `out`, in order.
  void split(const Segment& segment, Pass pass, const std::function<void(Segment&)>& on_text,
             std::vector<Token>& out) const;

  std::span<const AddedToken> tokens() const { return tokens_; }
  // Null if it is not an added token.
  const AddedToken* find(Token id) const;
  // The text that is looked for, which is normalized if the token is. The token must be one of `tokens()`.
  const std::string& pattern(const AddedToken& token) const { return patterns_[&token - tokens_.data()]; }
  // By id, for every token of the tokenizer.
  const std::vector<bool>& is_control() const { return is_control_; }

 private:
  bool touches_word(std::string_view text, ByteRange match) const;

  std::vector<AddedToken> tokens_;
  std::vector<std::string> patterns_;
  std::vector<bool> is_control_;
  Trie raw_;
  Trie normalized_;
  Regex word_character_;
};

}  // namespace bolide::tokenization
