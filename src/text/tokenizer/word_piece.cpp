// WordPiece takes the longest token that fits, again and again. A word that cannot be finished is one unknown token.
#include <algorithm>

#include "text/tokenizer/model.h"
#include "text/tokenizer/utf8.h"

namespace bolide::tokenization {
namespace {

class WordPiece final : public Model {
 public:
  explicit WordPiece(const Node& model)
      : Model(model),
        prefix_(model["continuing_subword_prefix"].string()),
        max_characters_(model["max_input_chars_per_word"].integer(INT64_MAX)) {}

 private:
  void cut(std::string_view word, Scratch& scratch, std::vector<Token>& out) const override {
    if (std::ssize(word) - std::ranges::count_if(word, is_continuation) > max_characters_) {
      return out.push_back(unknown());
    }
    const std::size_t before = out.size();
    for (std::string_view prefix; !word.empty(); prefix = prefix_) {
      scratch.text.assign(prefix).append(word.substr(0, vocabulary_.longest()));
      std::string_view candidate = scratch.text;
      for (; candidate.size() > prefix.size(); candidate.remove_suffix(1)) {
        const Token id = vocabulary_.find(candidate);
        if (id == kNoToken || !scratch.allows(id)) continue;
        out.push_back(id);
        break;
      }
      if (candidate.size() == prefix.size()) {
        out.resize(before);
        return out.push_back(unknown());
      }
      word.remove_prefix(candidate.size() - prefix.size());
    }
  }

  std::string prefix_;
  std::int64_t max_characters_;
};

}  // namespace

std::unique_ptr<const Model> read_word_piece(const Node& model) { return std::make_unique<WordPiece>(model); }

}  // namespace bolide::tokenization
