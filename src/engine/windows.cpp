#include "engine/windows.h"

#include <algorithm>

#include "core/error.h"

namespace bolide {
namespace {

constexpr int kLongestWindow = 1 << 17;

std::vector<Token> opening_tokens(const Tokenizer& tokenizer) {
  std::vector<Token> marked = tokenizer.encode("a");
  marked.erase(std::ranges::search(marked, tokenizer.encode("a", {.add_special_tokens = false})).begin(), marked.end());
  return marked;
}

}  // namespace

void check_corpus(const Corpus& corpus) {
  if (corpus.context < 2 || corpus.context > kLongestWindow) {
    fail(ErrorCode::invalid_argument, "context should be from 2 to {}, found {}", kLongestWindow, corpus.context);
  }
  if (corpus.max_windows.value_or(1) < 1) {
    fail(ErrorCode::invalid_argument, "max_windows should be at least 1, found {}", *corpus.max_windows);
  }
}

std::vector<std::vector<Token>> cut_windows(const Corpus& corpus, const std::optional<Tokenizer>& tokenizer,
                                            const ModelInfo& model) {
  if (!tokenizer) fail(ErrorCode::unsupported, "the model has no tokenizer.json, so it cannot read a text");
  const std::vector<Token> opening = opening_tokens(*tokenizer);
  const std::int64_t room = corpus.context - std::ssize(opening);
  if (room < 1 || corpus.context > model.max_context) {
    fail(ErrorCode::invalid_argument, "context should be from {} to {} for this model, found {}", opening.size() + 1,
         model.max_context, corpus.context);
  }
  const std::vector<Token> tokens = tokenizer->encode(corpus.text, {.add_special_tokens = false});
  std::vector<std::vector<Token>> windows;
  for (auto next = tokens.begin(); next != tokens.end();) {
    const auto end = next + std::min(room, tokens.end() - next);
    std::vector<Token> window = opening;
    window.insert(window.end(), next, end);
    if (const Token highest = std::ranges::max(window); highest >= model.vocabulary) {
      fail(ErrorCode::corrupt, "the tokenizer gives the id {}, but the model has {} tokens", highest, model.vocabulary);
    }
    if (window.size() > 1) windows.push_back(std::move(window));
    next = end;
  }
  if (windows.empty())
    fail(ErrorCode::invalid_argument, "the text should have 2 tokens or more, found {}", tokens.size());
  return windows;
}

}  // namespace bolide
