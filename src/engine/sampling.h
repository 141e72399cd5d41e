// A request's Sampling: its checks, and what it and the checkpoint's defaults ask of the sampler.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string_view>

#include "bolide/request.h"
#include "core/error.h"
#include "decoding/choice.h"
#include "decoding/controls.h"
#include "text/tokenizer/tokenizer.h"
#include "weights/generation_config.h"

namespace bolide {

// NaN lies in no range.
void check_range(std::string_view name, auto value, double least, double most) {
  if (!(value >= least && value <= most)) {
    fail(ErrorCode::invalid_argument, "{} should be from {} to {}, found {}", name, least, most, value);
  }
}

// All that can be checked without a model.
void check_sampling(const Sampling& sampling);
void check_watermark(const Watermark& watermark);
// `name` is the request's field.
void check_token_ids(std::span<const Token> tokens, std::int64_t vocabulary, std::string_view name);

// Without the seed.
Choice choice_for(const Sampling& sampling, const GenerationConfig& defaults, std::int64_t vocabulary);

struct ControlsContext {
  const GenerationConfig& defaults;
  const std::optional<Tokenizer>& tokenizer;
  std::int64_t vocabulary = 0;
  int prompt_length = 0;
  int virtual_tokens = 0;  // Of a soft prompt, before it.
};

// Null if the choices do not depend on the sequence's past and no logit is changed.
std::shared_ptr<const Controls> controls_for(const Sampling& sampling, const ControlsContext& context);

}  // namespace bolide
