// The one place where a request's values are checked and its defaults filled in.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "bolide/inspect.h"
#include "bolide/request.h"
#include "engine/rolling.h"
#include "executor/job.h"
#include "weights/generation_config.h"

namespace bolide {

struct Validator {
  // Looks at all but the prompt, so that a bad request costs no tokenizing.
  static void check(const Request& request);
  // For a request that passed check(). The job has no recipient yet, and refers to this validator.
  Job make_job(RequestId id, const Request& request, std::vector<Token> prompt,
               std::shared_ptr<const AdapterClaim> adapter) const;

  ModelInfo model;
  GenerationConfig generation;  // Its end tokens include the tokenizer's.
  std::int64_t length_dependent_from = 0;
  std::uint64_t seed_base = 0;  // For requests that name no seed.
  std::optional<std::int64_t> max_prompt_tokens;
  RollingRules rolling;
};

}  // namespace bolide
