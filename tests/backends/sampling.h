// The Sample op on fixed logits, and an oracle for it that sorts, works in doubles and keeps no state.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <utility>
#include <vector>

#include "decoding/controls.h"
#include "runtime/runner.h"
#include "support/random.h"

namespace bolide::test {

using Logits = std::vector<float>;
using Tokens = std::vector<std::int32_t>;

inline constexpr int kMostRows = 300;

// Samples from fixed rows of logits: token i stands for row i.
class Sampler {
 public:
  Sampler(Device& device, const std::vector<Logits>& rows);

  // Choice i is made from the logits of `tokens[i]`, in slot i.
  std::vector<Chosen> choose(const Tokens& tokens, const std::vector<Choice>& choices);
  std::vector<Chosen> choose_from(int token, const std::vector<Choice>& choices) {
    return choose(Tokens(choices.size(), token), choices);
  }

 private:
  Runner runner_;
};

// Up to 30 likely tokens, at random places in a long tail.
Logits peaked_logits(int vocabulary, Random& random);

std::vector<int> likeliest_first(const Logits& logits);
// The logits for the token after `history`.
Logits edited(Logits logits, const Controls& controls, const Tokens& history);
// Each token's probability after the choice's temperature and cutoffs.
std::vector<double> distribution(const Logits& logits, const Choice& choice);
// The token that the choice's noise picks among those with a share.
int noisy_argmax(const std::vector<double>& shares, const Choice& choice);
// A chi-square test.
void expect_distribution(const std::vector<int>& counts, const std::vector<double>& shares);

// Registers each test as sample_NAME_vocabularyN.f32_DEVICE.
bool register_sample_tests(std::initializer_list<std::pair<const char*, void (*)(Device&, int vocabulary)>> tests,
                           std::initializer_list<int> vocabularies);

}  // namespace bolide::test
