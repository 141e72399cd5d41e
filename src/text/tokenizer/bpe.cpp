// Byte-pair encoding starts from characters and keeps applying the earliest-listed merge, leftmost first.
#include <algorithm>
#include <array>
#include <functional>
#include <span>

#include "core/error.h"
#include "text/tokenizer/model.h"
#include "text/tokenizer/pair_table.h"
#include "text/tokenizer/utf8.h"

namespace bolide::tokenization {
namespace {

class BytePairEncoding final : public Model {
 public:
  explicit BytePairEncoding(const Node& model)
      : Model(model),
        merges_(model["merges"].size()),
        prefix_(model["continuing_subword_prefix"].string_or("")),
        suffix_(model["end_of_word_suffix"].string_or("")),
        drops_unknown_(!model["unk_token"]),
        fuses_unknown_(model["fuse_unk"].flag_or(false)),
        byte_fallback_(model["byte_fallback"].flag_or(false)),
        has_affixes_(!prefix_.empty() || !suffix_.empty()) {
    if (const Node dropout = model["dropout"]; dropout && dropout.number() != 0) {
      fail(ErrorCode::unsupported, "BPE dropout is not supported, but it is {}", dropout.number());
    }
    read_merges(model["merges"]);
    for (char32_t code = 0; code < common_symbols_.size(); ++code) {
      std::string text;
      append_character(code, text);
      common_symbols_[code] = vocabulary_.find(text);
    }
    const bool ignores_merges = model["ignore_merges"].flag_or(false);
    for (std::atomic<bool>& flag : is_own_encoding_) flag.store(ignores_merges, std::memory_order_relaxed);
    cuts_at_markers_ = !ignores_merges && !has_affixes_ && vocabulary_.find(kMarker) != kNoToken;
  }

  // A SentencePiece model is given a whole text as one word. It is far quicker to cut where no merge can cross.
  void encode(std::string_view word, Scratch& scratch, std::vector<Token>& out) const override {
    std::size_t begin = 0;
    if (cuts_at_markers_) {
      for (std::size_t at = word.find(kMarker, 1); at != word.npos; at = word.find(kMarker, at + 1)) {
        const Character previous = character_before(word, at);
        if (merges_with_marker_[byte_of(word[at - 1])]) continue;
        if (symbol(previous.code, word.substr(at - previous.size, previous.size)) == kNoToken) continue;
        Model::encode(word.substr(begin, at - begin), scratch, out);
        begin = at;
      }
    }
    Model::encode(word.substr(begin), scratch, out);
  }

  bool spells_everything(bool byte_level) const override {
    if (!drops_unknown_ && !fuses_unknown_) return true;
    for (int byte = 0; byte < 0xF5; ++byte) {
      const bool is_in_alphabet = byte_level && !has_affixes_ && common_symbols_[kByteAlphabet[byte]] != kNoToken;
      const bool has_fallback = byte_fallback_ && vocabulary_.byte_token(static_cast<char>(byte)) != kNoToken;
      if (!is_in_alphabet && !has_fallback && byte != 0xC0 && byte != 0xC1) return false;
    }
    return true;
  }

 private:
  static constexpr std::string_view kMarker = "\u2581";
  static constexpr std::uint32_t kNoRank = UINT32_MAX;
  // Up to this many symbols, scanning for the best merge beats a heap.
  static constexpr std::size_t kShortWord = 48;

  struct Merge {
    std::uint32_t rank = kNoRank;
    Token result = kNoToken;
  };

  static std::pair<std::string_view, std::string_view> read_merge(const Node& merge) {
    if (!merge.is_string()) {
      const auto [left, right] = merge.pair();
      return {left.string(), right.string()};
    }
    const std::string_view text = merge.string();
    const std::size_t space = text.find(' ');
    if (space == text.npos || text.find(' ', space + 1) != text.npos) merge.refuse("two tokens with a space between");
    return {text.substr(0, space), text.substr(space + 1)};
  }

  void read_merges(const Node& merges) {
    std::uint32_t rank = 0;
    std::string joined;
    const auto id_of = [&](std::string_view text) {
      const Token id = vocabulary_.find(text);
      if (id == kNoToken) fail(ErrorCode::corrupt, "merge {} needs \"{:.60}\", which the vocabulary lacks", rank, text);
      return id;
    };
    merges.for_each_item([&](const Node& merge) {
      if (merge.is_string() && merge.string().starts_with("#version")) return;
      const auto [left, right] = read_merge(merge);
      joined.assign(left).append(right.substr(std::min(prefix_.size(), right.size())));
      const Token first = id_of(left), second = id_of(right), result = id_of(joined);
      merges_.insert(first, second) = {rank++, result};
      if (right.starts_with(kMarker) && !left.empty()) merges_with_marker_[byte_of(left.back())] = true;
    });
  }

  Token symbol(char32_t code, std::string_view text) const {
    return code < common_symbols_.size() ? common_symbols_[code] : vocabulary_.find(text);
  }

  void cut(std::string_view word, Scratch& scratch, std::vector<Token>& out) const override {
    const std::size_t before = out.size();
    append_symbols(word, scratch, out);
    const std::span<Token> symbols = std::span(out).subspan(before);
    if (symbols.size() < 2) return;
    out.resize(before + (symbols.size() <= kShortWord ? merge_short(symbols, scratch) : merge_long(symbols, scratch)));
  }

  void append_symbols(std::string_view word, Scratch& scratch, std::vector<Token>& out) const {
    bool owes_unknown = false;
    for (std::size_t position = 0; position < word.size();) {
      const Character next = character_at(word, position);
      std::string_view text(&word[position], next.size);
      if (has_affixes_) {
        scratch.text.assign(position > 0 ? prefix_ : "").append(text);
        if (position + next.size == word.size()) scratch.text += suffix_;
        text = scratch.text;
      }
      position += next.size;
      if (const Token id = has_affixes_ ? vocabulary_.find(text) : symbol(next.code, text); id != kNoToken) {
        if (std::exchange(owes_unknown, false)) out.push_back(unknown());
        out.push_back(id);
      } else if (!(byte_fallback_ && vocabulary_.spell_bytes(text, out)) && !drops_unknown_) {
        if (std::exchange(owes_unknown, true) && !fuses_unknown_) out.push_back(unknown());
      }
    }
    if (owes_unknown) out.push_back(unknown());
  }

  Merge find_merge(Token left, Token right, const Scratch& scratch) const {
    const Merge& merge = merges_.find(left, right);
    return scratch.avoid && merge.rank != kNoRank && !scratch.allows(merge.result) ? Merge() : merge;
  }

  // Both of these merge in place and return how many symbols are left.
  std::size_t merge_short(std::span<Token> symbols, const Scratch& scratch) const {
    // Each entry is a merge's rank above its position, so the least is the one to apply. Merged-away symbols stay in
    // place, and a bit set tells which are left.
    std::array<std::uint64_t, kShortWord> order;
    std::array<Token, kShortWord> results;
    const auto offer = [&](std::size_t left, std::size_t right) {
      const Merge merge = find_merge(symbols[left], symbols[right], scratch);
      order[left] = std::uint64_t{merge.rank} << 32 | left;
      results[left] = merge.result;
    };
    const std::size_t pairs = symbols.size() - 1;
    for (std::size_t index = 0; index < pairs; ++index) offer(index, index + 1);
    std::uint64_t alive = (std::uint64_t{1} << symbols.size()) - 1;
    while (true) {
      std::uint64_t best = UINT64_MAX;
      for (std::size_t index = 0; index < pairs; ++index) best = std::min(best, order[index]);
      if (best >> 32 == kNoRank) break;
      const auto left = static_cast<std::uint32_t>(best);
      const std::uint64_t after = alive & (~std::uint64_t{1} << left);
      const std::uint64_t before = alive & ((std::uint64_t{1} << left) - 1);
      const int right = std::countr_zero(after);
      symbols[left] = results[left];
      alive &= ~(std::uint64_t{1} << right);
      order[left] = order[right] = UINT64_MAX;
      if (after & alive) offer(left, std::countr_zero(after & alive));
      if (before) offer(std::bit_width(before) - 1, left);
    }
    std::size_t count = 0;
    for (; alive; alive &= alive - 1) symbols[count++] = symbols[std::countr_zero(alive)];
    return count;
  }

  std::size_t merge_long(std::span<Token> symbols, Scratch& scratch) const {
    const auto size = static_cast<std::int32_t>(symbols.size());
    std::vector<Scratch::Link>& links = scratch.links;
    std::vector<std::uint64_t>& heap = scratch.candidates;
    const auto merge_at = [&](std::int32_t left) {
      const bool has_pair = left >= 0 && symbols[left] != kNoToken && links[left].next < size;
      return has_pair ? find_merge(symbols[left], symbols[links[left].next], scratch) : Merge();
    };
    const auto offer = [&](std::int32_t left) {
      const std::uint32_t rank = merge_at(left).rank;
      if (rank == kNoRank) return;
      heap.push_back(std::uint64_t{rank} << 32 | left);
      std::ranges::push_heap(heap, std::greater());
    };
    links.resize(size);
    for (std::int32_t index = 0; index < size; ++index) links[index] = {index - 1, index + 1};
    for (std::int32_t index = 0; index < size; ++index) offer(index);
    while (!heap.empty()) {
      std::ranges::pop_heap(heap, std::greater());
      const std::uint64_t best = heap.back();
      heap.pop_back();
      const auto left = static_cast<std::int32_t>(best);
      const Merge merge = merge_at(left);
      if (merge.rank != best >> 32) continue;  // A neighbour has changed since.
      const std::int32_t right = links[left].next;
      symbols[left] = merge.result;
      symbols[right] = kNoToken;
      links[left].next = links[right].next;
      if (links[left].next < size) links[links[left].next].previous = left;
      offer(links[left].previous);
      offer(left);
    }
    return std::remove(symbols.begin(), symbols.end(), kNoToken) - symbols.begin();
  }

  PairTable<Merge> merges_;
  std::array<Token, 0x800> common_symbols_;     // By code point.
  std::array<bool, 256> merges_with_marker_{};  // By the byte before the marker.
  std::string prefix_;
  std::string suffix_;
  bool drops_unknown_;
  bool fuses_unknown_;
  bool byte_fallback_;
  bool has_affixes_;
  bool cuts_at_markers_;
};

}  // namespace

std::unique_ptr<const Model> read_bpe(const Node& model) { return std::make_unique<BytePairEncoding>(model); }

}  // namespace bolide::tokenization
