// Choosing a token on the host, for a job whose callback changes the logits. It runs the device's own sampler.
#pragma once

#include <span>

#include "executor/job.h"

namespace bolide {

// `chosen` is the device's answer for the token after `tokens`, from the same logits. Fails if the callback does, or if
// it leaves a NaN or +infinity.
Chosen steer(const Job& job, std::span<const Token> tokens, std::span<const float> logits, const std::uint32_t* allowed,
             Chosen chosen);

}  // namespace bolide
