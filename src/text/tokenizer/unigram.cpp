// Unigram takes the cut whose tokens' scores have the highest sum, found by Viterbi's algorithm.
#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <limits>

#include "text/tokenizer/model.h"
#include "text/tokenizer/trie.h"

namespace bolide::tokenization {
namespace {

// `tokenizers` reads a score by rounding its digits to a double and dividing that by a power of ten, which can be off
// in the last bit. That bit decides between cuts that differ only in order, as those of "-------" do.
double round_as_reference(double score) {
  std::array<char, 32> text;
  const auto [end, error] = std::to_chars(text.begin(), text.end(), std::abs(score), std::chars_format::fixed);
  char* const point = std::find(text.begin(), end, '.');
  if (error != std::errc() || point == end) return score;
  std::uint64_t digits = 0;
  std::from_chars(text.begin(), std::shift_left(point, end, 1), digits);
  return std::copysign(static_cast<double>(digits) / std::pow(10.0, end - point - 1), score);
}

class Unigram final : public Model {
 public:
  explicit Unigram(const Node& model)
      : Model(model),
        trie_(2 * std::size_t(vocabulary_.count())),
        byte_fallback_(model["byte_fallback"].flag_or(false)) {
    constexpr double kUnknownPenalty = 10;
    model["vocab"].for_each_item([&](const Node& entry) {
      const auto [text, score] = entry.pair();
      trie_.insert(text.string(), static_cast<Token>(scores_.size()));
      scores_.push_back(round_as_reference(score.number()));
      unknown_score_ = std::min(unknown_score_, scores_.back() - kUnknownPenalty);
    });
    if (const Node id = model["unk_id"]) unknown_ = static_cast<Token>(id.integer(vocabulary_.end() - 1));
  }

 private:
  void cut(std::string_view word, Scratch& scratch, std::vector<Token>& out) const override {
    find_paths(word, scratch);
    const auto first = std::ssize(out);
    for (std::size_t end = word.size(); end > 0;) {
      const Token id = scratch.paths[end].id;
      std::size_t begin = end - scratch.paths[end].length;
      if (id == unknown_) {
        while (begin > 0 && scratch.paths[begin].id == unknown_) begin -= scratch.paths[begin].length;
        append_unknown_reversed(word.substr(begin, end - begin), scratch, out);
      } else {
        out.push_back(id);
      }
      end = begin;
    }
    std::reverse(out.begin() + first, out.end());
  }

  // Leaves in paths[n] the best cut of the first n bytes.
  void find_paths(std::string_view word, Scratch& scratch) const {
    std::vector<Scratch::Path>& paths = scratch.paths;
    paths.assign(word.size() + 1, {});
    for (std::size_t begin = 0; begin < word.size();) {
      const auto extend = [&](std::size_t length, Token id, double score) {
        Scratch::Path& path = paths[begin + length];
        score += paths[begin].score;
        if (path.length == 0 || score > path.score) path = {score, static_cast<std::uint32_t>(length), id};
      };
      const std::size_t character_size = character_at(word, begin).size;
      bool is_known = false;
      trie_.for_each_prefix(word.substr(begin), [&](std::size_t length, Token id) {
        if (!scratch.allows(id)) return;
        extend(length, id, scores_[id]);
        is_known |= length == character_size;
      });
      if (!is_known) extend(character_size, unknown_, unknown_score_);
      begin += character_size;
    }
  }

  void append_unknown_reversed(std::string_view text, const Scratch& scratch, std::vector<Token>& out) const {
    const Token id = vocabulary_.find(text);
    if (id != kNoToken && scratch.allows(id)) return out.push_back(id);
    if (!byte_fallback_ || !vocabulary_.spell_bytes(text, out)) return out.push_back(unknown());
    std::reverse(out.end() - std::ssize(text), out.end());
  }

  Trie trie_;
  std::vector<double> scores_;
  double unknown_score_ = std::numeric_limits<double>::max();
  bool byte_fallback_;
};

}  // namespace

std::unique_ptr<const Model> read_unigram(const Node& model) { return std::make_unique<Unigram>(model); }

}  // namespace bolide::tokenization
