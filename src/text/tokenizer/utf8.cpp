#include "text/tokenizer/utf8.h"

#include <utf8proc.h>

#include <cstring>

namespace bolide::tokenization {
namespace {

struct ByteSpelling {
  std::array<char, 2> text;
  std::uint8_t size;
};

constexpr auto kByteSpellings = [] {
  std::array<ByteSpelling, 256> spellings{};
  for (std::size_t byte = 0; byte < 256; ++byte) {
    const char32_t code = kByteAlphabet[byte];
    spellings[byte] = code < 0x80 ? ByteSpelling{{char(code), 0}, 1}
                                  : ByteSpelling{{char(0xC0 | code >> 6), char(0x80 | (code & 0x3F))}, 2};
  }
  return spellings;
}();

constexpr auto kBytesOfAlphabet = [] {
  std::array<std::int16_t, kByteAlphabetEnd> bytes{};
  bytes.fill(-1);
  for (std::int16_t byte = 0; byte < 256; ++byte) bytes[kByteAlphabet[byte]] = byte;
  return bytes;
}();

bool are_eight_ascii(const char* bytes) {
  std::uint64_t word;
  std::memcpy(&word, bytes, sizeof word);
  return (word & 0x8080808080808080) == 0;
}

}  // namespace

void append_character(char32_t code, std::string& out) {
  std::array<utf8proc_uint8_t, 4> bytes;
  const auto size = utf8proc_encode_char(static_cast<utf8proc_int32_t>(code), bytes.data());
  out.append(reinterpret_cast<const char*>(bytes.data()), size);
}

bool is_white_space(char32_t code) {
  if (code <= 0x85) return code == ' ' || (code >= '\t' && code <= '\r') || code == 0x85;
  const auto category = utf8proc_category(static_cast<utf8proc_int32_t>(code));
  return category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP;
}

std::size_t skip_white_space(std::string_view text, std::size_t position) {
  while (position < text.size()) {
    const Character next = character_at(text, position);
    if (!is_white_space(next.code)) break;
    position += next.size;
  }
  return position;
}

std::size_t trailing_white_space(std::string_view text) {
  std::size_t position = text.size();
  while (position > 0) {
    const Character previous = character_before(text, position);
    if (!is_white_space(previous.code)) break;
    position -= previous.size;
  }
  return position;
}

// Follows table 3-7 of the Unicode standard, and its advice to replace each maximal subpart.
Validity check_utf8(std::string_view bytes) {
  std::size_t position = 0;
  while (position < bytes.size()) {
    const std::uint8_t lead = byte_of(bytes[position]);
    if (lead < 0x80) {
      position += position + 8 <= bytes.size() && are_eight_ascii(&bytes[position]) ? 8 : 1;
      continue;
    }
    if (lead < 0xC2 || lead > 0xF4) return {position, 1};
    const std::size_t size = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
    std::uint8_t low = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
    std::uint8_t high = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
    for (std::size_t index = 1; index < size; ++index) {
      if (position + index == bytes.size()) return {position, 0};
      const std::uint8_t next = byte_of(bytes[position + index]);
      if (next < low || next > high) return {position, index};
      low = 0x80;
      high = 0xBF;
    }
    position += size;
  }
  return {position, 0};
}

char* spell_in_byte_alphabet(std::string_view bytes, char* out) {
  for (const char byte : bytes) {
    const ByteSpelling& spelling = kByteSpellings[byte_of(byte)];
    std::memcpy(out, spelling.text.data(), spelling.text.size());
    out += spelling.size;
  }
  return out;
}

void read_byte_alphabet(std::string& text) {
  for (std::size_t position = 0; position < text.size();) {
    const Character next = character_at(text, position);
    if (next.code >= kByteAlphabetEnd || kBytesOfAlphabet[next.code] < 0) return;
    position += next.size;
  }
  std::size_t size = 0;
  for (std::size_t position = 0; position < text.size();) {
    const Character next = character_at(text, position);
    text[size++] = static_cast<char>(kBytesOfAlphabet[next.code]);
    position += next.size;
  }
  text.resize(size);
}

}  // namespace bolide::tokenization
