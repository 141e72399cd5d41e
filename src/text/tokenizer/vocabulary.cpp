#include "text/tokenizer/vocabulary.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "core/error.h"
#include "text/tokenizer/pair_table.h"
#include "text/tokenizer/utf8.h"

namespace bolide::tokenization {
namespace {

template <class Word>
std::uint64_t load_word(const char* bytes) {
  Word word;
  std::memcpy(&word, bytes, sizeof word);
  return word;
}

}  // namespace

Vocabulary::Vocabulary(const Node& entries) {
  const std::size_t count = entries.size();
  if (count > kMaxToken) fail(ErrorCode::unsupported, "there are {} tokens, but the limit is {}", count, kMaxToken);
  slots_.resize(std::bit_ceil(count + count / 2 + 2));
  shift_ = 64 - std::countr_zero(slots_.size());
  extents_.reserve(count);
  if (entries.is_array()) {
    entries.for_each_item([&](const Node& entry) { add(entry.pair().first.string(), count_); });
  } else {
    entries.for_each_member(
        [&](std::string_view text, const Node& id) { add(text, static_cast<Token>(id.integer(kMaxToken))); });
  }
  for (std::size_t byte = 0; byte < 256; ++byte) byte_tokens_[byte] = find(fmt::format("<0x{:02X}>", byte));
}

bool Vocabulary::spell_bytes(std::string_view bytes, std::vector<Token>& out) const {
  if (std::ranges::any_of(bytes, [&](char byte) { return byte_token(byte) == kNoToken; })) return false;
  for (const char byte : bytes) out.push_back(byte_token(byte));
  return true;
}

// Overlapping loads avoid a loop. Together with the size, the result tells apart all texts of up to eight bytes.
std::uint64_t Vocabulary::head_of(std::string_view text) {
  const std::size_t size = text.size();
  if (size >= 8) return load_word<std::uint64_t>(text.data());
  if (size >= 4) return load_word<std::uint32_t>(text.data()) | load_word<std::uint32_t>(&text[size - 4]) << 32;
  return size == 0 ? 0 : byte_of(text[0]) | byte_of(text[size / 2]) << 8 | byte_of(text[size - 1]) << 16;
}

std::size_t Vocabulary::locate(std::string_view text, std::uint64_t head) const {
  std::uint64_t hash = head + text.size();
  for (std::size_t position = 8; position < text.size(); position += 8) {
    hash = std::rotl(hash * kHashMultiplier, 29) ^ load_word<std::uint64_t>(&text[std::min(position, text.size() - 8)]);
  }
  for (std::size_t index = (hash ^ hash >> 29) * kHashMultiplier >> shift_;;
       index = (index + 1) & (slots_.size() - 1)) {
    const Slot& slot = slots_[index];
    if (slot.id == kNoToken) return index;
    if (slot.head == head && slot.size == text.size() && (slot.size <= 8 || this->text(slot.id) == text)) return index;
  }
}

void Vocabulary::add(std::string_view text, Token id) {
  if (contains(id)) fail(ErrorCode::corrupt, "id {} is both \"{:.60}\" and \"{:.60}\"", id, this->text(id), text);
  if (id >= end()) extents_.resize(id + 1);
  const auto size = static_cast<std::uint32_t>(text.size());
  extents_[id] = {static_cast<std::uint32_t>(texts_.size()), size};
  texts_ += text;
  const std::uint64_t head = head_of(text);
  slots_[locate(text, head)] = {head, size, id};
  longest_ = std::max(longest_, text.size());
  ++count_;
}

}  // namespace bolide::tokenization
