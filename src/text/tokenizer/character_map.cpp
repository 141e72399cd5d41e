// SentencePiece's precompiled rules: the size of a trie, the trie as a darts-clone double array, then the replacements,
// each ended by a zero byte. They are applied as `tokenizers` does, which is not quite as SentencePiece does: a short
// grapheme is replaced as a whole by its shortest matching rule, and any other one character at a time.
#include <openssl/evp.h>
#include <utf8proc.h>

#include <array>
#include <cstring>

#include "text/tokenizer/normalizer.h"
#include "text/tokenizer/utf8.h"

namespace bolide::tokenization {
namespace {

std::size_t grapheme_end(std::string_view text, std::size_t position) {
  utf8proc_int32_t state = 0;
  Character previous = character_at(text, position);
  for (position += previous.size; position < text.size(); position += previous.size) {
    const Character next = character_at(text, position);
    if (utf8proc_grapheme_break_stateful(previous.code, next.code, &state)) break;
    previous = next;
  }
  return position;
}

class CharacterMap {
 public:
  explicit CharacterMap(const Node& base64) {
    const std::string_view encoded = base64.string();
    std::string bytes(encoded.size(), '\0');
    const int size = EVP_DecodeBlock(reinterpret_cast<unsigned char*>(bytes.data()),
                                     reinterpret_cast<const unsigned char*>(encoded.data()), int(encoded.size()));
    std::uint32_t trie_size = 0;
    if (size < int{sizeof trie_size}) base64.refuse("a character map in base64");
    std::memcpy(&trie_size, bytes.data(), sizeof trie_size);
    if (trie_size == 0 || trie_size % sizeof(std::uint32_t) != 0 || trie_size > size - sizeof trie_size) {
      base64.refuse("a whole character map");
    }
    units_.resize(trie_size / sizeof(std::uint32_t));
    std::memcpy(units_.data(), &bytes[sizeof trie_size], trie_size);
    replacements_ = bytes.substr(sizeof trie_size + trie_size, size - sizeof trie_size - trie_size);
    if (check_utf8(replacements_).valid != replacements_.size()) base64.refuse("a character map to UTF-8");
    for (char byte = ' '; byte <= '~'; ++byte) is_plain_[byte_of(byte)] = !find({&byte, 1});
  }

  void operator()(std::string_view text, Rewriter& rewriter) const {
    constexpr std::size_t kLongGrapheme = 6;
    const auto replace = [&](std::size_t begin, std::size_t end) {
      const char* replacement = find(text.substr(begin, end - begin));
      if (replacement) rewriter.replace({begin, end}, replacement);
      return replacement != nullptr;
    };
    for (std::size_t position = 0; position < text.size();) {
      if (is_plain_[byte_of(text[position])] && (position + 1 == text.size() || byte_of(text[position + 1]) < 0x80)) {
        ++position;
        continue;
      }
      const std::size_t end = grapheme_end(text, position);
      if (end - position < kLongGrapheme && replace(position, end)) position = end;
      while (position < end) {
        const std::size_t next = position + character_at(text, position).size;
        replace(position, next);
        position = next;
      }
    }
  }

 private:
  // The replacement for the shortest rule that starts the text, or null. Links that lead nowhere match nothing.
  const char* find(std::string_view text) const {
    constexpr std::uint32_t kValueFlag = 1U << 31;
    constexpr std::uint32_t kHasLeaf = 1U << 8;
    const auto offset = [](std::uint32_t unit) { return (unit >> 10) << ((unit & 1U << 9) >> 6); };
    std::size_t node = offset(units_[0]);
    for (const char byte : text) {
      node ^= byte_of(byte);
      if (byte == 0 || node >= units_.size() || (units_[node] & (kValueFlag | 0xFF)) != byte_of(byte)) return nullptr;
      const std::uint32_t unit = units_[node];
      node ^= offset(unit);
      if ((unit & kHasLeaf) == 0 || node >= units_.size()) continue;
      const std::size_t start = units_[node] & ~kValueFlag;
      return start < replacements_.size() && !is_continuation(replacements_[start]) ? &replacements_[start] : nullptr;
    }
    return nullptr;
  }

  std::vector<std::uint32_t> units_;
  std::string replacements_;
  std::array<bool, 256> is_plain_{};  // Printable ASCII that has no rule.
};

}  // namespace

Rewrite read_character_map(const Node& base64) { return CharacterMap(base64); }

}  // namespace bolide::tokenization
