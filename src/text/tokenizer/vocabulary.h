// A model's tokens as tokenizer.json spells them, looked up by text or by id.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "bolide/request.h"
#include "text/tokenizer/document.h"

namespace bolide::tokenization {

inline constexpr Token kNoToken = -1;
inline constexpr Token kMaxToken = (1 << 22) - 1;

class Vocabulary {
 public:
  // From {text: id}, or from [[text, score]] in order of id.
  explicit Vocabulary(const Node& entries);

  // kNoToken if there is none.
  Token find(std::string_view text) const { return slots_[locate(text, head_of(text))].id; }
  bool contains(Token id) const { return id < end() && extents_[id].offset != kUnused; }
  std::string_view text(Token id) const { return {texts_.data() + extents_[id].offset, extents_[id].size}; }
  // The token <0xNN>, or kNoToken.
  Token byte_token(char byte) const { return byte_tokens_[static_cast<std::uint8_t>(byte)]; }
  // Appends the token of every byte. If one is missing, appends nothing and returns false.
  bool spell_bytes(std::string_view bytes, std::vector<Token>& out) const;

  Token count() const { return count_; }
  // One more than the highest id.
  Token end() const { return static_cast<Token>(extents_.size()); }
  // In bytes.
  std::size_t longest() const { return longest_; }

 private:
  static constexpr std::uint32_t kUnused = UINT32_MAX;

  // Holds the first eight bytes, so that most words are recognised without a second cache miss.
  struct Slot {
    std::uint64_t head = 0;
    std::uint32_t size = 0;
    Token id = kNoToken;
  };
  struct Extent {
    std::uint32_t offset = kUnused;
    std::uint32_t size = 0;
  };

  static std::uint64_t head_of(std::string_view text);
  std::size_t locate(std::string_view text, std::uint64_t head) const;
  void add(std::string_view text, Token id);

  std::vector<Slot> slots_;
  int shift_;
  std::string texts_;
  std::vector<Extent> extents_;
  std::array<Token, 256> byte_tokens_;
  Token count_ = 0;
  std::size_t longest_ = 0;
};

}  // namespace bolide::tokenization
