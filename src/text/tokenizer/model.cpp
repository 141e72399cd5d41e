#include "text/tokenizer/model.h"

#include "core/error.h"

namespace bolide::tokenization {
namespace {

class WordLevel final : public Model {
 public:
  explicit WordLevel(const Node& model) : Model(model) {}

 private:
  void cut(std::string_view word, Scratch& scratch, std::vector<Token>& out) const override {
    const Token id = vocabulary_.find(word);
    out.push_back(id != kNoToken && scratch.allows(id) ? id : unknown());
  }
};

// Older files do not say.
std::string_view model_type(const Node& model) {
  if (const Node type = model["type"]) return type.string();
  if (model["merges"]) return "BPE";
  if (model["vocab"].is_array()) return "Unigram";
  return model["continuing_subword_prefix"] ? "WordPiece" : "WordLevel";
}

}  // namespace

std::unique_ptr<const Model> Model::read(const Node& model) {
  const std::string_view type = model_type(model);
  if (type == "BPE") return read_bpe(model);
  if (type == "Unigram") return read_unigram(model);
  if (type == "WordPiece") return read_word_piece(model);
  if (type == "WordLevel") return std::make_unique<WordLevel>(model);
  fail(ErrorCode::unsupported, "the model type \"{:.60}\" is not supported", type);
}

Model::Model(const Node& model) : vocabulary_(model["vocab"]), is_own_encoding_(vocabulary_.end()) {
  if (const Node text = model["unk_token"]) unknown_ = vocabulary_.find(text.string());
}

void Model::encode(std::string_view word, Scratch& scratch, std::vector<Token>& out) const {
  const Token whole = scratch.avoid || word.size() > vocabulary_.longest() ? kNoToken : vocabulary_.find(word);
  if (whole != kNoToken && is_own_encoding_[whole].load(std::memory_order_relaxed)) return out.push_back(whole);
  const std::size_t before = out.size();
  cut(word, scratch, out);
  if (out.size() == before + 1 && out.back() == whole) is_own_encoding_[whole].store(true, std::memory_order_relaxed);
}

Token Model::unknown() const {
  if (unknown_ == kNoToken) {
    fail(ErrorCode::invalid_argument, "the text has a part that the vocabulary lacks, and there is no unknown token");
  }
  return unknown_;
}

}  // namespace bolide::tokenization
