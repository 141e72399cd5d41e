#include "engine/beam_stops.h"

#include <algorithm>

#include "text/tokenizer/detokenizer.h"

namespace bolide {
namespace {

// More than a detokenizer holds back, or needs as its context.
constexpr std::size_t kSpareTokens = 40;

std::span<const Token> last_of(std::span<const Token> tokens, std::size_t most) {
  return tokens.last(std::min(tokens.size(), most));
}

}  // namespace

BeamStops::BeamStops(const TextModel& text, const Request& request, std::span<const Token> context)
    : text_(text),
      strings_(request.stop),
      sequences_(request.stop_sequences),
      skips_special_tokens_(request.skip_special_tokens) {
  std::ranges::copy(last_of(context, kSpareTokens), std::back_inserter(context_));
  std::erase(strings_, "");
  for (const std::string& stop : strings_) reach_ = std::max(reach_, stop.size() + kSpareTokens);
}

std::string BeamStops::spell_end(std::span<const Token> output) const {
  const std::span<const Token> end = last_of(output, reach_), before = output.first(output.size() - end.size());
  std::string text;
  if (!text_.tokenizer()) {
    for (const Token token : end) text += text_.token_bytes(token);
    return text;
  }
  Detokenizer detokenizer(*text_.tokenizer(), last_of(before.empty() ? std::span(context_) : before, kSpareTokens),
                          {.skip_special_tokens = skips_special_tokens_});
  for (const Token token : end) detokenizer.push(token, text);
  return text;
}

bool BeamStops::operator()(std::span<const Token> output) const {
  const auto ends_output = [&](const std::vector<Token>& stop) {
    return std::ranges::equal(stop, last_of(output, stop.size()));
  };
  if (std::ranges::any_of(sequences_, ends_output)) return true;
  const std::string text = strings_.empty() ? "" : spell_end(output);
  return std::ranges::any_of(strings_, [&](const std::string& stop) { return text.find(stop) != text.npos; });
}

}  // namespace bolide
