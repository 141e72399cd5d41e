// Telling whether a text was sampled with a Watermark. That takes its key and gamma, but neither prompt nor weights.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "bolide/options.h"
#include "bolide/request.h"

namespace bolide {

struct WatermarkScore {
  // Distinct pairs of neighbouring tokens. A pair counts once, or a repetitive text would look marked by chance.
  std::int64_t pairs = 0;
  std::int64_t green = 0;  // Those whose second token is green after the first.
  double z = 0;            // Standard deviations by which `green` exceeds its mean in unmarked text.
  double p_value = 1;      // The chance that unmarked text has at least as many.
};

WatermarkScore detect_watermark(std::span<const Token> tokens, const Watermark& watermark = {});
// With the tokenizer of the model that `options` name.
WatermarkScore detect_watermark(const EngineOptions& options, std::string_view text, const Watermark& watermark = {});

}  // namespace bolide
