// How a checkpoint asks to be decoded.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "bolide/request.h"
#include "weights/config.h"

namespace bolide {

struct GenerationConfig {
  // A step compares up to this many tokens at each position of a sequence.
  static constexpr int kLongestNgram = 128;

  // Those of config.json and of generation_config.json, sorted. They may lie outside the vocabulary.
  std::vector<std::int32_t> eos_tokens;
  bool do_sample = false;
  // What transformers would apply: without `do_sample`, these neutral values; with it, top_k defaults to 50.
  float temperature = 1;
  std::int64_t top_k = 0;  // 0 keeps every token.
  float top_p = 1;
  float min_p = 0;
  float typical_p = 1;
  // These apply without `do_sample` too. Their tokens may lie outside the vocabulary.
  float repetition_penalty = 1;
  int no_repeat_ngram_size = 0;
  std::optional<int> min_new_tokens;
  int min_length = 0;  // With the prompt. `min_new_tokens` overrides it.
  std::vector<std::vector<std::int32_t>> banned_sequences;
  std::vector<std::int32_t> banned_first_tokens;  // Of the output.
  std::vector<std::string> stop_strings;
  BeamSearch beams;  // Without a width if `do_sample` is set.
  // The names of settings that would change the output in transformers, and that Bolide does not apply.
  std::vector<std::string> unapplied;
};

// From the folder's generation_config.json, or from the model's config if there is none.
GenerationConfig read_generation_config(const std::filesystem::path& folder, const Config& model_config);
GenerationConfig generation_config_from(const Config& config, const Config& model_config);

}  // namespace bolide
