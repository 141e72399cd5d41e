#include "text/grammar/numbers.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdint>

namespace bolide::grammar {
namespace {

struct Decimal {
  explicit Decimal(std::string_view text) : is_negative(text.starts_with('-')) {
    text.remove_prefix(is_negative);
    whole = text.substr(0, text.find('.'));
    fraction = text.substr(std::min(whole.size() + 1, text.size()));
    is_negative = is_negative && text != "0";
  }

  bool is_negative;
  std::string_view whole, fraction;
};

int order_of(std::int64_t a, std::int64_t b) { return (a > b) - (a < b); }

// Accepts unless a number is on the `excluded` side of the bound, which is -1 or 1.
Automaton bounded(const Decimal& bound, int excluded, Budget& budget) {
  // `order` compares the magnitudes as far as they have been read.
  enum Field { is_negative, in_fraction, digits, order, is_nonzero };
  const int whole_digits = static_cast<int>(bound.whole.size());
  return Automaton::explore(
      {0, 0, 0, 0, 0}, budget, [&](const Automaton::Key& key, const Automaton::AddEdge& add_edge) {
        const bool length_decides = !key[in_fraction] && key[digits] != whole_digits;
        int magnitude = length_decides ? order_of(key[digits], whole_digits) : key[order];
        if (!key[in_fraction]) {
          if (key[digits] == 0) add_edge({'-', '-'}, {1, 0, 0, 0, 0});
          add_edge({'.', '.'}, {key[is_negative], 1, 0, magnitude, key[is_nonzero]});
        }
        const std::string_view part = key[in_fraction] ? bound.fraction : bound.whole;
        const int size = static_cast<int>(part.size());
        for (char32_t digit = '0'; digit <= '9'; ++digit) {
          Automaton::Key next = key;
          if (key[order] == 0) next[order] = order_of(digit, key[digits] < size ? part[key[digits]] : '0');
          next[digits] = !key[in_fraction]  ? std::min(key[digits] + 1, size + 1)
                         : next[order] == 0 ? std::min(key[digits] + 1, size)
                                            : 0;
          next[is_nonzero] |= digit != '0';
          add_edge({digit, digit}, next);
        }

        if (magnitude == 0 && (key[in_fraction] ? key[digits] : 0) < std::ssize(bound.fraction)) magnitude = -1;
        const bool is_below_zero = key[is_negative] && key[is_nonzero];
        const int side = (is_below_zero == bound.is_negative ? magnitude : 1) * (is_below_zero ? -1 : 1);
        return side != excluded;
      });
}

}  // namespace

std::string plain_decimal(double value) {
  std::array<char, 400> text;
  return {text.data(), std::to_chars(text.data(), text.data() + text.size(), value, std::chars_format::fixed).ptr};
}

Automaton numbers_from(std::string_view least, Budget& budget) { return bounded(Decimal(least), -1, budget); }

Automaton numbers_up_to(std::string_view most, Budget& budget) { return bounded(Decimal(most), 1, budget); }

Automaton multiples_of(std::string_view divisor, Budget& budget) {
  // With the point moved right by the divisor's decimals, both are whole numbers.
  const Decimal parts(divisor);
  const int decimals = static_cast<int>(parts.fraction.size());
  int modulus = 0;
  for (const char digit : divisor) {
    if (digit != '.') modulus = modulus * 10 + (digit - '0');
    if (modulus > static_cast<int>(Automaton::kMaxStates)) {
      fail(ErrorCode::unsupported, "without its point it must be at most {}", Automaton::kMaxStates);
    }
  }
  enum Field { in_fraction, decimals_read, remainder };
  return Automaton::explore({0, 0, 0}, budget, [&](const Automaton::Key& key, const Automaton::AddEdge& add_edge) {
    if (!key[in_fraction]) {
      add_edge({'-', '-'}, key);
      add_edge({'.', '.'}, {1, 0, key[remainder]});
    }
    if (key[in_fraction] && key[decimals_read] == decimals) {
      add_edge({'0', '0'}, key);
    } else {
      for (char32_t digit = '0'; digit <= '9'; ++digit) {
        add_edge({digit, digit}, {key[in_fraction], key[decimals_read] + key[in_fraction],
                                  (key[remainder] * 10 + static_cast<int>(digit - '0')) % modulus});
      }
    }
    int rest = key[remainder];
    for (int place = key[decimals_read]; place < decimals; ++place) rest = rest * 10 % modulus;
    return rest == 0;
  });
}

}  // namespace bolide::grammar
