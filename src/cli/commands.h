// The commands of the `bolide` program. Results go to standard output and everything else to standard error. Each
// returns the exit status, or throws.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "bolide/options.h"
#include "bolide/perplexity.h"
#include "bolide/quantize.h"
#include "bolide/request.h"
#include "cli/bench/replay.h"

namespace bolide::cli {

// Where `generate` stops a model that never stops by itself.
inline constexpr std::int64_t kDefaultMaxTokens = 1024;

struct TalkOptions {
  EngineOptions engine;
  Request settings;  // All but the prompt.
  std::optional<std::string> system;
};

struct GenerateOptions {
  TalkOptions talk;
  std::optional<std::string> prompt;  // Standard input if unset.
  bool raw = false;
};

struct InspectOptions {
  EngineOptions engine;
  bool json = false;
};

struct BenchOptions {
  EngineOptions engine;
  std::optional<Workload> workload;
  std::optional<ReplayOptions> replay;
  std::vector<std::string> steps;
  Sampling sampling;  // For an engine in this process. Workloads have their own temperature.
  BeamSearch beams;
  std::optional<std::string> url;
  std::string api_key;
  bool json = false;
};

struct QuantizeCommand {
  QuantizeOptions options;
  std::optional<std::string> calibration_file;
  Corpus calibration;  // Without its text.
};

struct PerplexityCommand {
  PerplexityOptions options;
  std::string text_file;
  bool json = false;
};

struct DetectCommand {
  EngineOptions engine;
  std::optional<std::string> text_file;  // Standard input if unset.
  Watermark watermark;
  bool json = false;
};

int run_generate(const GenerateOptions& options);
int run_chat(const TalkOptions& options);
int run_inspect(const InspectOptions& options);
int run_bench(const BenchOptions& options);
int run_detect(const DetectCommand& command);
int run_quantize(QuantizeCommand command);
int run_perplexity(PerplexityCommand command);

}  // namespace bolide::cli
