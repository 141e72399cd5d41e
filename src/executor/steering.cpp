#include "executor/steering.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "core/error.h"
#include "decoding/sample.h"
#include "decoding/serial_team.h"

namespace bolide {
namespace {

std::vector<float> after_callback(const Job& job, std::span<const Token> tokens, std::span<const float> logits) {
  std::vector<float> changed(logits.begin(), logits.end());
  if (!job.on_logits) return changed;
  try {
    job.on_logits(tokens.subspan(job.virtual_tokens()), changed);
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
  return changed;
}

// Its record lies in the writer.
Choice choice_after(const Job& job, std::span<const Token> tokens, const std::uint32_t* allowed, RecordWriter& writer) {
  Choice choice = job.choice;
  choice.position = static_cast<int>(tokens.size());
  choice.alternatives = -1;
  choice.allowed = allowed;
  if (job.controls) {
    const std::span<std::byte> record = writer.write(*job.controls, tokens.subspan(job.virtual_tokens()), 0);
    choice.record = reinterpret_cast<SamplerRecord*>(record.data());
  }
  return choice;
}

}  // namespace

Chosen steer(const Job& job, std::span<const Token> tokens, std::span<const float> logits, const std::uint32_t* allowed,
             Chosen chosen) {
  const std::vector<float> changed = after_callback(job, tokens, logits);
  RecordWriter writer;
  const Choice choice = choice_after(job, tokens, allowed, writer);
  const auto vocabulary = static_cast<int>(logits.size());
  SerialTeam team(vocabulary);
  const Token token = choose(team, changed.data(), vocabulary, choice, tokens.back(), chosen);
  if (token >= 0) chosen.logprob += logits[token] - logits[chosen.token];
  chosen.token = token >= 0 ? token : Chosen::kAllBanned;
  return chosen;
}

std::vector<Continuation> best_continuations(const Job& job, std::span<const Token> tokens,
                                             std::span<const float> logits, const std::uint32_t* allowed,
                                             const Chosen& chosen, int count) {
  using namespace sampling;
  const std::vector<float> changed = after_callback(job, tokens, logits);
  RecordWriter writer;
  const Choice choice = choice_after(job, tokens, allowed, writer);
  const auto vocabulary = static_cast<int>(logits.size());
  const float origin = logits[chosen.token] - chosen.logprob;
  SerialTeam team(vocabulary);
  const Row row(team, changed.data(), vocabulary,
                make_overlay(team, changed.data(), vocabulary, choice, tokens.back(), origin));

  std::vector<Continuation> best;
  float least = -INFINITY;
  const auto prune = [&] {
    if (std::ssize(best) <= count) return;
    std::ranges::nth_element(best, best.begin() + count - 1, std::greater(), &Continuation::gain);
    best.resize(count);
    least = best.back().gain;
  };
  row.for_all([&](int, const Group& group) {
    for (int lane = 0; lane < Group::kTokens; ++lane) {
      const float gain = group.logits[lane] - origin;
      if (gain > least) best.push_back({group.token(lane), gain, logits[group.token(lane)] - origin});
    }
    if (std::ssize(best) >= 2 * count) prune();
  });
  prune();
  return best;
}

}  // namespace bolide
