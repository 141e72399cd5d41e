#include "engine/stop_sequences.h"

#include <string>
#include <string_view>

namespace bolide {
namespace {

// A token is spelled in four digits of seven bits. Only the first has its top bit set, so a match starts at a token.
constexpr int kDigits = 4, kDigitBits = 7, kDigitMask = (1 << kDigitBits) - 1;

std::string to_digits(std::span<const Token> tokens) {
  std::string digits;
  for (const Token token : tokens) {
    for (int i = 0; i < kDigits; ++i) {
      digits += static_cast<char>((token >> i * kDigitBits & kDigitMask) | (i == 0) << kDigitBits);
    }
  }
  return digits;
}

void from_digits(std::string_view digits, std::vector<Token>& tokens) {
  tokens.assign(digits.size() / kDigits, 0);
  for (std::size_t i = 0; i < digits.size(); ++i)
    tokens[i / kDigits] |= (digits[i] & kDigitMask) << i % kDigits * kDigitBits;
}

std::vector<std::string> each_to_digits(const std::vector<std::vector<Token>>& sequences) {
  std::vector<std::string> spelled;
  for (const std::vector<Token>& sequence : sequences) spelled.push_back(to_digits(sequence));
  return spelled;
}

}  // namespace

StopSequences::StopSequences(const std::vector<std::vector<Token>>& sequences) : matcher_(each_to_digits(sequences)) {}

std::span<const Token> StopSequences::push(Token token) {
  std::string digits;
  matcher_.push(to_digits({&token, 1}), digits);
  from_digits(digits, released_);
  return released_;
}

std::span<const Token> StopSequences::finish() {
  std::string digits;
  matcher_.finish(digits);
  from_digits(digits, released_);
  return released_;
}

std::vector<Token> StopSequences::matched() const {
  std::vector<Token> tokens;
  from_digits(matcher_.matched(), tokens);
  return tokens;
}

}  // namespace bolide
