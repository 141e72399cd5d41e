#include "executor/steering.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "core/error.h"
#include "decoding/sample.h"
#include "decoding/serial_team.h"

namespace bolide {

Chosen steer(const Job& job, std::span<const Token> tokens, std::span<const float> logits, const std::uint32_t* allowed,
             Chosen chosen) {
  const auto position = static_cast<int>(tokens.size());
  tokens = tokens.subspan(job.virtual_tokens());
  std::vector<float> changed(logits.begin(), logits.end());
  try {
    job.on_logits(tokens, changed);
  } catch (const std::exception& cause) {
    fail(ErrorCode::invalid_argument, "the logits callback failed: {}", cause.what());
  } catch (...) {
    fail(ErrorCode::invalid_argument, "the logits callback threw an exception");
  }
  const auto stray = std::ranges::find_if(changed, [](float logit) { return !(logit < INFINITY); });
  if (stray != changed.end()) {
    fail(ErrorCode::invalid_argument, "the logits callback gave token {} the logit {}", stray - changed.begin(),
         *stray);
  }

  RecordWriter writer;
  Choice choice = job.choice;
  choice.position = position;
  choice.alternatives = -1;
  choice.allowed = allowed;
  if (job.controls) choice.record = reinterpret_cast<SamplerRecord*>(writer.write(*job.controls, tokens, 0).data());
  const auto vocabulary = static_cast<int>(logits.size());
  SerialTeam team(vocabulary);
  const Token token = choose(team, changed.data(), vocabulary, choice, tokens.back(), chosen);
  if (token >= 0) chosen.logprob += logits[token] - logits[chosen.token];
  chosen.token = token >= 0 ? token : Chosen::kAllBanned;
  return chosen;
}

}  // namespace bolide
