#include "text/grammar/matcher.h"

#include <xgrammar/matcher.h>

#include <algorithm>
#include <optional>
#include <string_view>
#include <utility>

#include "core/error.h"
#include "core/log.h"
#include "text/grammar/ebnf.h"

// XGrammar reports through these. Its own messages would carry the paths of its source.
namespace xgrammar {

[[noreturn]] void LogFatalImpl(const std::string& /*file*/, int /*line*/, const std::string& message) {
  bolide::fail(bolide::ErrorCode::invalid_argument, "the grammar: {:.400}", message);
}

void LogMessageImpl(const std::string& /*file*/, int /*line*/, int /*level*/, const std::string& message) {
  bolide::log(bolide::LogLevel::debug, "XGrammar: {:.400}", message);
}

}  // namespace xgrammar

namespace bolide {
namespace {

// No UTF-8 holds this byte, so no literal or character class matches a special token that is spelled with it.
constexpr std::string_view kSpecialMark = "\xFF";
// XGrammar gives a third of this to the masks of rules that grammars have in common, and does not use the rest.
constexpr std::int64_t kSharedMaskBytes = 3 * (std::int64_t{64} << 20);
constexpr std::size_t kMaxGrammarRules = 50'000;

xgrammar::TokenizerInfo describe(const Tokenizer& tokenizer, int vocabulary, const std::vector<Token>& end_tokens) {
  std::vector<std::string> spellings(vocabulary);
  for (Token token = 0; token < std::min(vocabulary, tokenizer.size()); ++token) {
    spellings[token] = tokenizer.token_bytes(token);
  }
  for (const AddedToken& token : tokenizer.added_tokens()) {
    if (token.special && token.id < vocabulary) spellings[token.id].insert(0, kSpecialMark);
  }
  return {spellings, xgrammar::VocabType::RAW, vocabulary, end_tokens};
}

std::string_view text_of(const std::string& spelling) {
  return std::string_view(spelling).substr(spelling.size() > 1 && spelling.starts_with(kSpecialMark));
}

// The tokens that can complete the marker and go on past it.
std::vector<Token> tokens_across(std::string_view marker, const xgrammar::TokenizerInfo& vocabulary) {
  std::vector<Token> tokens;
  if (marker.empty()) return tokens;
  for (const auto& [token, spelling] : vocabulary.GetSortedDecodedVocab()) {
    const std::string_view text = text_of(spelling);
    for (std::size_t size = 1; size < text.size(); ++size) {
      if (!marker.ends_with(text.substr(0, size)) && !text.substr(0, size).ends_with(marker)) continue;
      tokens.push_back(token);
      break;
    }
  }
  return tokens;
}

void set_bit(std::span<std::uint32_t> mask, Token token, bool is_allowed) {
  mask[token / 32] = (mask[token / 32] & ~(1U << token % 32)) | std::uint32_t{is_allowed} << token % 32;
}

}  // namespace

class CompiledFormat {
 public:
  xgrammar::CompiledGrammar grammar;
  xgrammar::TokenizerInfo vocabulary;
  std::string after;
  std::vector<Token> across_after;
};

std::size_t memory_bytes(const CompiledFormat& format) { return format.grammar.MemorySizeBytes(); }

struct FormatCompiler::Implementation {
  xgrammar::TokenizerInfo vocabulary;
  xgrammar::GrammarCompiler compiler{vocabulary, /*max_threads=*/1, /*cache_enabled=*/true, kSharedMaskBytes,
                                     /*enable_dynamic_compilation=*/true};
};

FormatCompiler::FormatCompiler(const Tokenizer& tokenizer, int vocabulary, const std::vector<Token>& end_tokens)
    : implementation_(new Implementation{describe(tokenizer, vocabulary, end_tokens)}) {}

FormatCompiler::~FormatCompiler() = default;

std::shared_ptr<const CompiledFormat> FormatCompiler::compile(const OutputFormat& format) const {
  const Ebnf ebnf = to_ebnf(format);
  if (const std::size_t lines = std::ranges::count(ebnf.text, '\n'); lines > kMaxGrammarRules) {
    fail(ErrorCode::invalid_argument, "the format is too complex: its grammar has {} lines, and the limit is {}", lines,
         kMaxGrammarRules);
  }
  auto& [vocabulary, compiler] = *implementation_;
  return std::make_shared<const CompiledFormat>(compiler.CompileGrammar(ebnf.text, ebnf.root), vocabulary, format.after,
                                                tokens_across(format.after, vocabulary));
}

struct Matcher::State {
  bool is_end_token(Token token) const { return std::ranges::count(format->vocabulary.GetStopTokenIds(), token) > 0; }

  std::string free_text_with(Token token) const {
    return *free_tail + std::string(text_of(format->vocabulary.GetDecodedVocab()[token]));
  }

  // What follows the marker, if the text holds it.
  std::optional<std::string> past_marker(const std::string& text) const {
    const std::size_t start = text.find(format->after);
    return start == std::string::npos ? std::nullopt : std::optional(text.substr(start + format->after.size()));
  }

  std::shared_ptr<const CompiledFormat> format;
  xgrammar::GrammarMatcher matcher;
  std::optional<std::string> free_tail;  // The end of the output, until it has spelled the format's `after`.
};

Matcher::Matcher(std::shared_ptr<const CompiledFormat> format)
    : state_(new State{.matcher = xgrammar::GrammarMatcher(format->grammar)}) {
  if (!format->after.empty()) state_->free_tail.emplace();
  state_->format = std::move(format);
}

Matcher::Matcher(const Matcher& other)
    : state_(new State{other.state_->format, other.state_->matcher.Fork(), other.state_->free_tail}) {}

Matcher::~Matcher() = default;

bool Matcher::accept(Token token) {
  auto& [format, matcher, free_tail] = *state_;
  if (state_->is_end_token(token)) return !free_tail && (matcher.IsTerminated() || matcher.AcceptToken(token));
  if (!free_tail) return !matcher.IsTerminated() && matcher.AcceptToken(token);

  const std::string text = state_->free_text_with(token);
  if (const auto rest = state_->past_marker(text)) {
    if (!matcher.AcceptString(*rest)) return false;
    free_tail.reset();
  } else {
    free_tail = text.substr(text.size() - std::min(text.size(), format->after.size()));
  }
  return true;
}

void Matcher::fill(std::span<std::uint32_t> mask) {
  auto& [format, matcher, free_tail] = *state_;
  if (!free_tail && !matcher.IsTerminated()) {
    std::int64_t words = std::ssize(mask);
    DLTensor tensor{
        .data = mask.data(), .device = {kDLCPU, 0}, .ndim = 1, .dtype = xgrammar::GetBitmaskDLType(), .shape = &words};
    matcher.FillNextTokenBitmask(&tensor);
    return;
  }
  std::ranges::fill(mask, free_tail ? ~0U : 0U);
  for (const Token token : format->vocabulary.GetStopTokenIds()) set_bit(mask, token, !free_tail);
  if (!free_tail) return;
  for (const Token token : format->across_after) {
    const auto rest = state_->past_marker(state_->free_text_with(token));
    if (!rest || rest->empty()) continue;
    const bool fits = matcher.AcceptString(*rest);
    if (fits) matcher.Rollback(1);
    set_bit(mask, token, fits);
  }
}

}  // namespace bolide
