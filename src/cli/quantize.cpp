// Quantizing a model, and measuring what that costs.
#include <fmt/core.h>

#include "cli/commands.h"
#include "cli/input.h"
#include "cli/json_report.h"
#include "cli/terminal.h"

namespace bolide::cli {
namespace {

std::string perplexity_text(const PerplexityOptions& options, const PerplexityReport& report) {
  std::string text =
      fmt::format("Tokens           {} predicted, in {} window{} of up to {}\nPerplexity       {:.4f}\n", report.tokens,
                  report.windows, report.windows == 1 ? "" : "s", options.corpus.context, report.perplexity);
  if (const auto& comparison = report.comparison) {
    text += fmt::format("Reference        {:.4f}\nKL divergence    {:.6f} nats\nTop-1 agreement  {:.2f}%\n",
                        comparison->reference_perplexity, comparison->kl_divergence, 100 * comparison->top1_agreement);
  }
  return text;
}

}  // namespace

int run_quantize(QuantizeCommand command) {
  QuantizeOptions& options = command.options;
  if (command.calibration_file) {
    command.calibration.text = read_text_file(*command.calibration_file);
    options.calibration = std::move(command.calibration);
  }
  options.on_progress = progress_display("quantizing");
  const QuantizeReport report = quantize_model(options);
  print(fmt::format("{}: {}, {} matrices in {}{}\n", options.output, format_bytes(report.tensor_bytes), report.matrices,
                    report.scheme,
                    options.calibration ? fmt::format(", calibrated on {} tokens", report.calibration_tokens) : ""));
  return 0;
}

int run_perplexity(PerplexityCommand command) {
  PerplexityOptions& options = command.options;
  options.corpus.text = read_text_file(command.text_file);
  options.on_progress = progress_display("scoring");
  const PerplexityReport report = measure_perplexity(options);
  print(command.json ? perplexity_json(options, report) : perplexity_text(options, report));
  return 0;
}

}  // namespace bolide::cli
