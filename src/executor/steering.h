// Choosing tokens on the host, for a job whose callback changes the logits, or whose beams need more of them than the
// device tells. It runs the device's own sampler.
#pragma once

#include <span>
#include <vector>

#include "executor/job.h"
#include "executor/search.h"

namespace bolide {

// `chosen` is the device's answer for the token after `tokens`, from the same logits. Fails if the callback does, or if
// it leaves a NaN or +infinity.
Chosen steer(const Job& job, std::span<const Token> tokens, std::span<const float> logits, const std::uint32_t* allowed,
             Chosen chosen);

// The same for the best `count` continuations of a beam, in no order. `chosen` has its log-probability.
std::vector<Continuation> best_continuations(const Job& job, std::span<const Token> tokens,
                                             std::span<const float> logits, const std::uint32_t* allowed,
                                             const Chosen& chosen, int count);

}  // namespace bolide
