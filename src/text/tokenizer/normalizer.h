// The changes that are made to text before it is split into words.
#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "text/tokenizer/document.h"
#include "text/tokenizer/segment.h"

namespace bolide::tokenization {

// Reports its changes to the text, which is not empty, to the rewriter.
using Rewrite = std::function<void(std::string_view text, Rewriter& rewriter)>;

class Normalizer {
 public:
  explicit Normalizer(const Node& normalizer);

  void apply(Segment& segment) const;
  std::string apply(std::string_view text) const;
  // No text becomes more than this many times shorter. Absent if any amount can be removed.
  std::optional<std::size_t> max_shrinkage() const { return max_shrinkage_; }

 private:
  void read_stage(std::string_view type, const Node& stage);
  void read_bert(const Node& stage);
  void add(Rewrite rewrite, std::optional<std::size_t> max_shrinkage);

  std::vector<Rewrite> stages_;
  std::optional<std::size_t> max_shrinkage_ = 1;
};

struct UnicodeForm {
  bool compatibility = false;
  bool composed = false;
};

Rewrite to_unicode_form(UnicodeForm form);
// SentencePiece's precompiled rules.
Rewrite read_character_map(const Node& base64);
Rewrite read_replace(const Node& stage);

}  // namespace bolide::tokenization
