// The file's chain of decoders, recast so that it can run one token at a time. What acts on single tokens is applied
// to the whole vocabulary at load. What acts across tokens is described here and done by the Detokenizer.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "text/tokenizer/added_vocabulary.h"
#include "text/tokenizer/document.h"
#include "text/tokenizer/vocabulary.h"

namespace bolide::tokenization {

class Decoder {
 public:
  enum class Kind : std::uint8_t {
    absent,
    text,      // Whole characters.
    fragment,  // Bytes that are not UTF-8 by themselves.
    fallback,  // A <0xNN> token. A run of them is decoded as a whole, or not at all.
  };

  struct Piece {
    std::string_view bytes;  // In the middle of a text.
    Kind kind = Kind::absent;
    bool special = false;
  };

  // How often a character is removed from the two ends of the whole text.
  struct Strip {
    std::string character;
    std::size_t leading = 0;
    std::size_t trailing = 0;
  };

  // Both vocabularies must outlive this.
  Decoder(const Node& decoder, const Vocabulary& vocabulary, const AddedVocabulary& added);

  Piece piece(Token id) const {
    if (static_cast<std::size_t>(id) >= entries_.size()) return {};
    const Entry& entry = entries_[id];
    return {{bytes_.data() + entry.offset, entry.size}, entry.kind, entry.special};
  }
  // What a token that is not absent or a fallback gives when it starts the text.
  std::string first_bytes(Token id) const;
  // Applies the steps that follow ByteFallback to what a run has decoded to.
  void finish_run(std::string& text, bool is_first) const;
  const Strip& strip() const { return strip_; }

 private:
  using Step = std::function<void(std::string& token, bool is_first)>;

  struct Entry {
    std::size_t offset = 0;
    std::uint32_t size = 0;
    Kind kind = Kind::absent;
    bool special = false;
  };

  static void apply_steps(const std::vector<Step>& steps, std::string& token, bool is_first);
  void read_stage(std::string_view type, const Node& stage);
  Kind decode_alone(std::string& token, bool is_first) const;
  void set_entry(Token id, std::string& token, bool special);

  const Vocabulary& vocabulary_;
  const AddedVocabulary& added_;
  std::vector<Step> steps_;
  std::vector<Step> steps_after_fallback_;
  bool has_fallback_ = false;
  bool is_fused_ = false;
  Strip strip_;
  std::vector<Entry> entries_;
  std::string bytes_;
};

}  // namespace bolide::tokenization
