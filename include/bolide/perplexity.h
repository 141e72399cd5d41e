// How well a model predicts a text, and how far its predictions are from another model's.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "bolide/corpus.h"
#include "bolide/options.h"

namespace bolide {

struct PerplexityOptions {
  EngineOptions engine;
  Corpus corpus;  // With `max_windows`, the first so many are used.
  // A reference model. It runs as it is stored, beside the first and on the same device.
  std::optional<std::string> against;
  ProgressCallback on_progress;
};

struct Comparison {
  double reference_perplexity = 0;
  double kl_divergence = 0;   // The mean of KL(reference || model), in nats.
  double top1_agreement = 0;  // The share of positions at which both find the same token likeliest.
};

struct PerplexityReport {
  std::int64_t windows = 0;
  std::int64_t tokens = 0;  // Those that were predicted: all but the first of each window.
  double perplexity = 0;
  std::optional<Comparison> comparison;
};

// Fails with invalid_argument if the two models tokenize differently.
PerplexityReport measure_perplexity(const PerplexityOptions& options);

}  // namespace bolide
