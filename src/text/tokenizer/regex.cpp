#include "text/tokenizer/regex.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <algorithm>
#include <array>
#include <new>

#include "core/error.h"
#include "text/tokenizer/oniguruma.h"
#include "text/tokenizer/utf8.h"

namespace bolide::tokenization {
namespace {

template <class Type>
using Owned = std::unique_ptr<Type, void (*)(Type*)>;

template <class Type>
Owned<Type> own(Type* pointer, void (*release)(Type*)) {
  if (!pointer) throw std::bad_alloc();
  return {pointer, release};
}

PCRE2_SPTR code_units(std::string_view text) { return reinterpret_cast<PCRE2_SPTR>(text.data()); }

Owned<pcre2_code> compile_pattern(std::string_view pattern, int& error) {
  constexpr std::uint32_t kOptions = PCRE2_UTF | PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NEVER_BACKSLASH_C;
  PCRE2_SIZE offset = 0;
  return {pcre2_compile(code_units(pattern), pattern.size(), kOptions, &error, &offset, nullptr), pcre2_code_free};
}

std::string pcre2_message(int error) {
  std::array<PCRE2_UCHAR, 256> message{};
  pcre2_get_error_message(error, message.data(), message.size());
  return reinterpret_cast<const char*>(message.data());
}

}  // namespace

Regex::Regex(std::string_view pattern) {
  int error = 0;
  Owned<pcre2_code> code = compile_pattern(pattern, error);
  if (code) error = pcre2_jit_compile(code.get(), PCRE2_JIT_COMPLETE);
  if (error != 0) fail(ErrorCode::unsupported, "cannot compile the pattern {:.200}: {}", pattern, pcre2_message(error));
  code_ = std::move(code);
}

bool Regex::is_valid(std::string_view pattern) {
  int error = 0;
  return compile_pattern(pattern, error) != nullptr;
}

Regex Regex::literal(std::string_view text) {
  std::string pattern;
  for (const char byte : text) {
    pattern += byte_of(byte) < 0x80 ? fmt::format("\\x{:02X}", byte_of(byte)) : std::string(1, byte);
  }
  return Regex(pattern);
}

Regex Regex::read(const Node& pattern) {
  if (const Node text = pattern["String"]) return literal(text.string());
  return Regex(translate_oniguruma(pattern["Regex"].string()));
}

void Regex::find_all(std::string_view text, std::vector<ByteRange>& matches) const {
  constexpr std::size_t kBaseSteps = 10'000'000;
  constexpr std::size_t kStepsPerByte = 64;
  constexpr std::size_t kBaseStack = 1 << 16;
  constexpr std::size_t kStackPerByte = 128;

  matches.clear();
  if (text.empty()) return;
  const auto data = own(pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
  const auto context = own(pcre2_match_context_create(nullptr), pcre2_match_context_free);
  pcre2_set_match_limit(context.get(), std::min<std::size_t>(kBaseSteps + kStepsPerByte * text.size(), INT32_MAX));
  Owned<pcre2_jit_stack> stack(nullptr, pcre2_jit_stack_free);
  const PCRE2_SIZE* found = pcre2_get_ovector_pointer(data.get());

  for (std::size_t position = 0;;) {
    const int result =
        pcre2_jit_match(code_.get(), code_units(text), text.size(), position, 0, data.get(), context.get());
    if (result == PCRE2_ERROR_NOMATCH) return;
    // Only a repeated group on a long run outgrows the default stack, and a larger one costs system calls.
    if (result == PCRE2_ERROR_JIT_STACKLIMIT && !stack) {
      const std::size_t most = kBaseStack + kStackPerByte * text.size();
      stack = own(pcre2_jit_stack_create(kBaseStack, most, nullptr), pcre2_jit_stack_free);
      pcre2_jit_stack_assign(context.get(), nullptr, stack.get());
      continue;
    }
    if (result < 0) {
      fail(ErrorCode::invalid_argument, "the tokenizer's pattern gave up at byte {} of {}: {}", position, text.size(),
           pcre2_message(result));
    }
    if (matches.empty() || found[1] != matches.back().end) {
      matches.push_back({found[0], found[1]});
      position = found[1];
    } else if (position < text.size()) {
      position += character_at(text, position).size;
    } else {
      return;
    }
  }
}

}  // namespace bolide::tokenization
