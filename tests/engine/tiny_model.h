// A small Llama in a temporary folder, to be run on random weights, on the device that BOLIDE_TEST_DEVICE names.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "bolide/engine.h"

namespace bolide {

// Tokens 0 to 255 are bytes, and the next 60 are words such as " ab".
inline constexpr Token kBos = 316, kEos = 317, kTurn = 318, kVocabulary = 320;

class TinyModel {
 public:
  // `config_fields` are JSON members that add to the usual ones, or replace them.
  explicit TinyModel(const std::string& config_fields = "");
  ~TinyModel();

  void write(const std::string& file, const std::string& text) const;
  void remove(const std::string& file) const { std::filesystem::remove(folder_ / file); }
  // Adds the given options' model, device and random weights.
  EngineOptions options(EngineOptions options = {}) const;

 private:
  std::filesystem::path folder_;
};

// Only on the CPU are bits the same in any batch.
bool is_bit_exact();

std::vector<Token> random_tokens(int count, unsigned seed);
std::vector<Token> ids_of(const std::vector<ScoredToken>& tokens);
// Sampled with a seed, and running to its full length.
Request seeded(Prompt prompt, int max_tokens, std::uint64_t seed = 1);
// Whether, within a minute, no request is open and no page is held.
bool comes_to_rest(const Engine& engine);

}  // namespace bolide
