#include "bolide/watermark.h"

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "core/error.h"
#include "decoding/green_list.h"
#include "engine/sampling.h"
#include "engine/source.h"
#include "engine/text_model.h"

namespace bolide {
namespace {

// The chance of at least `least` successes. The normal approximation is far off in the tail of a short text.
double binomial_tail(std::int64_t trials, std::int64_t least, double chance) {
  const double log_odds = std::log(chance / (1 - chance));
  double log_term = static_cast<double>(trials) * std::log(chance), tail = 0;
  for (std::int64_t successes = trials; successes >= least; --successes) {
    tail += std::exp(log_term);
    log_term += std::log(static_cast<double>(successes) / static_cast<double>(trials - successes + 1)) - log_odds;
  }
  return std::min(tail, 1.0);
}

}  // namespace

WatermarkScore detect_watermark(std::span<const Token> tokens, const Watermark& watermark) {
  check_watermark(watermark);
  check_token_ids(tokens, INT32_MAX, "the text");
  std::vector<std::pair<Token, Token>> pairs;
  for (std::size_t i = 1; i < tokens.size(); ++i) pairs.emplace_back(tokens[i - 1], tokens[i]);
  std::ranges::sort(pairs);
  pairs.erase(std::unique(pairs.begin(), pairs.end()), pairs.end());
  if (pairs.empty()) return {};

  const int steps = GreenList::steps_of(watermark.gamma);
  WatermarkScore score{.pairs = std::ssize(pairs)};
  for (const auto& [previous, token] : pairs) score.green += GreenList(watermark.key, steps, previous).holds(token);
  const double gamma = static_cast<double>(steps) / GreenList::kSteps, mean = gamma * static_cast<double>(score.pairs);
  score.z = (static_cast<double>(score.green) - mean) / std::sqrt(mean * (1 - gamma));
  score.p_value = binomial_tail(score.pairs, score.green, gamma);
  return score;
}

WatermarkScore detect_watermark(const EngineOptions& options, std::string_view text, const Watermark& watermark) {
  const std::optional<Tokenizer> tokenizer = TextSource(locate(options, /*with_weights=*/false)).tokenizer();
  if (!tokenizer) fail(ErrorCode::unsupported, "{} has no tokenizer.json, so it cannot read a text", options.model);
  return detect_watermark(tokenizer->encode(text, {.add_special_tokens = false}), watermark);
}

}  // namespace bolide
