// Text to token ids and back, as a checkpoint's tokenizer.json describes. The ids are those of the `tokenizers`
// library, without the file's padding and truncation. A Tokenizer may be used from any number of threads at once.
//
// Character classes come from the system's PCRE2 and utf8proc, and that library has tables of several Unicode versions.
// A character on which the versions disagree, nearly always a recently added one, may be tokenized differently.
#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "bolide/request.h"
#include "text/prompt_text.h"

namespace bolide {

namespace tokenization {
class Decoder;
}

// A token that is looked for in the text before the rest is split.
struct AddedToken {
  std::string content;
  Token id = 0;
  bool special = false;      // Left out of decoded text.
  bool lstrip = false;       // Swallows the white space before it.
  bool rstrip = false;       // Swallows the white space after it.
  bool single_word = false;  // Is not recognised inside a word.
  bool normalized = false;   // Is looked for in the normalized text.
};

struct EncodeOptions {
  bool add_special_tokens = true;  // Such as BOS. A rendered chat template has its own.
  // In order and disjoint. No control token is recognised that overlaps one of these. Every added token is a control
  // token but for those that are only white space and not special, which are ordinary vocabulary.
  std::span<const ByteRange> literal = {};
};

struct DecodeOptions {
  bool skip_special_tokens = true;
};

class Tokenizer {
 public:
  static bool exists_in(const std::filesystem::path& folder);

  explicit Tokenizer(const std::filesystem::path& folder);
  // From the contents of a tokenizer.json and a tokenizer_config.json, which errors call `source`.
  Tokenizer(std::string_view tokenizer_json, std::string_view config_json, std::string_view source);
  ~Tokenizer();
  Tokenizer(Tokenizer&&) noexcept;
  Tokenizer& operator=(Tokenizer&&) noexcept;

  // Fails with invalid_argument unless the text is UTF-8.
  std::vector<Token> encode(std::string_view text, const EncodeOptions& options = {}) const;
  // Always valid UTF-8. Ids that name no token are left out.
  std::string decode(std::span<const Token> tokens, const DecodeOptions& options = {}) const;

  // The bytes that a token adds in the middle of a text, which may be part of a character. A control token's name.
  // Empty for an id that names no token. Valid for as long as the Tokenizer is.
  std::string_view token_bytes(Token token) const;
  bool is_special(Token token) const;
  // One more than the highest id.
  Token size() const;
  std::optional<Token> bos() const;
  std::optional<Token> eos() const;
  // In order of id.
  std::span<const AddedToken> added_tokens() const;
  // A text of n bytes has at least n / this tokens. Absent if the tokenizer can drop or fuse any amount of text.
  std::optional<std::size_t> max_bytes_per_token() const;

 private:
  friend class Detokenizer;
  const tokenization::Decoder& decoder() const;

  struct Pipeline;
  std::unique_ptr<const Pipeline> pipeline_;
};

}  // namespace bolide
