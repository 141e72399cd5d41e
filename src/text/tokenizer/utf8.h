// Reading and writing UTF-8, and the alphabet in which byte-level vocabularies spell bytes.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace bolide::tokenization {

inline constexpr std::string_view kReplacementCharacter = "\xEF\xBF\xBD";

constexpr std::uint8_t byte_of(char value) { return static_cast<std::uint8_t>(value); }
constexpr bool is_continuation(char value) { return (byte_of(value) & 0xC0) == 0x80; }

struct Character {
  char32_t code;
  std::size_t size;
};

// The text must be valid, and `position` the start of a character.
inline Character character_at(std::string_view text, std::size_t position) {
  const char32_t lead = byte_of(text[position]);
  if (lead < 0x80) return {lead, 1};
  const auto tail = [&](std::size_t index) -> char32_t { return byte_of(text[position + index]) & 0x3F; };
  if (lead < 0xE0) return {(lead & 0x1F) << 6 | tail(1), 2};
  if (lead < 0xF0) return {(lead & 0x0F) << 12 | tail(1) << 6 | tail(2), 3};
  return {(lead & 0x07) << 18 | tail(1) << 12 | tail(2) << 6 | tail(3), 4};
}

inline Character character_before(std::string_view text, std::size_t position) {
  do --position;
  while (is_continuation(text[position]));
  return character_at(text, position);
}

void append_character(char32_t code, std::string& out);
bool is_white_space(char32_t code);
// Where the white space that starts at `position` ends.
std::size_t skip_white_space(std::string_view text, std::size_t position);
// Where the white space that ends the text starts.
std::size_t trailing_white_space(std::string_view text);

struct Validity {
  std::size_t valid = 0;   // The length of the longest valid prefix.
  std::size_t broken = 0;  // How many bytes after it make one U+FFFD. Zero if more bytes could still mend the text.
};

Validity check_utf8(std::string_view bytes);

// Printable Latin-1 characters stand for themselves, and the other bytes for U+0100 onwards.
inline constexpr std::array<char32_t, 256> kByteAlphabet = [] {
  std::array<char32_t, 256> codes{};
  char32_t next = 0x100;
  for (char32_t byte = 0; byte < 256; ++byte) {
    const bool printable = (byte > 0x20 && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
    codes[byte] = printable ? byte : next++;
  }
  return codes;
}();
inline constexpr char32_t kByteAlphabetEnd = kByteAlphabet[0xAD] + 1;

// Needs room for twice as many bytes. Returns the end of what it wrote.
char* spell_in_byte_alphabet(std::string_view bytes, char* out);
// Leaves the text alone if it has any character from outside the alphabet, as added tokens may.
void read_byte_alphabet(std::string& text);

}  // namespace bolide::tokenization
