// The algorithms that cut a word into tokens: BPE, WordPiece, Unigram and whole words.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "text/tokenizer/vocabulary.h"

namespace bolide::tokenization {

// One call's working memory, so that words do not allocate.
struct Scratch {
  struct Link {
    std::int32_t previous;
    std::int32_t next;
  };
  struct Path {
    double score;
    std::uint32_t length;  // Of its last token; zero if there is no path.
    Token id;
  };

  // By id: tokens to do without wherever the word can be cut otherwise. Usually null.
  const std::vector<bool>* avoid = nullptr;
  std::string text;
  std::vector<std::uint64_t> candidates;
  std::vector<Link> links;
  std::vector<Path> paths;

  bool allows(Token id) const { return !avoid || !(*avoid)[id]; }
};

class Model {
 public:
  static std::unique_ptr<const Model> read(const Node& model);
  virtual ~Model() = default;

  const Vocabulary& vocabulary() const { return vocabulary_; }
  // Appends the tokens of a word, which is valid UTF-8 and not empty.
  virtual void encode(std::string_view word, Scratch& scratch, std::vector<Token>& out) const;
  // Whether no token stands for more text than the longest token has, and no text is dropped.
  virtual bool spells_everything(bool /*byte_level*/) const { return false; }

 protected:
  explicit Model(const Node& model);

  virtual void cut(std::string_view word, Scratch& scratch, std::vector<Token>& out) const = 0;
  // Fails if the model has none.
  Token unknown() const;

  Vocabulary vocabulary_;
  Token unknown_ = kNoToken;
  // By id: whether a word with this token's text is known to come out as this token. Most words are such, so this does
  // the work of a word cache in fixed memory and without locks.
  mutable std::vector<std::atomic<bool>> is_own_encoding_;
};

std::unique_ptr<const Model> read_bpe(const Node& model);
std::unique_ptr<const Model> read_unigram(const Node& model);
std::unique_ptr<const Model> read_word_piece(const Node& model);

}  // namespace bolide::tokenization
