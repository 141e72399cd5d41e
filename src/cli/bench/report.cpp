#include "cli/bench/report.h"

#include <fmt/core.h>

#include "cli/terminal.h"

namespace bolide::cli {
namespace {

std::string spread_row(std::string_view label, const std::optional<Spread>& spread) {
  if (!spread) return "";
  return fmt::format("  {:<26}{:12.3f}{:12.3f}{:12.3f}{:12.3f}\n", label, spread->mean, spread->median, spread->p90,
                     spread->p99);
}

std::string timing_text(const Timing& timing) {
  std::string text = fmt::format("  {:<26}{:12.1f}\n", "Output tokens/s", timing.output_tokens_per_second);
  text += fmt::format("  {:<26}{:12.1f}\n", "Total tokens/s", timing.total_tokens_per_second);
  text += fmt::format("  {:<26}{:12.2f}\n", "Requests/s", timing.requests_per_second);
  text += fmt::format("  {:<26}{:12}\n", "Cached prompt tokens", timing.usage.cached_tokens);
  text += fmt::format("  {:<26}{:>12}{:>12}{:>12}{:>12}\n", "", "mean", "median", "p90", "p99");
  return text + spread_row("Time to first token, ms", timing.first_token_ms) +
         spread_row("Time between tokens, ms", timing.between_tokens_ms) +
         spread_row("Decode tokens/s a stream", timing.stream_tokens_per_second);
}

// "bfloat16 with fp8 weights, fp8 static inputs"
std::string formats_text(const ModelInfo& model) {
  std::string text;
  const auto add = [&](const std::string& format, std::string_view what) {
    if (format != model.dtype) text += fmt::format("{} {} {}", text.empty() ? " with" : ",", format, what);
  };
  for (const std::string& format : model.weight_formats) add(format, "weights");
  for (const std::string& format : model.input_formats) add(format, "inputs");
  add(model.kv_cache_dtype, "KV cache");
  return model.dtype + text;
}

}  // namespace

std::string heading_text(const BenchReport& report) {
  if (report.url) return fmt::format("{} at {}\n", report.model, *report.url);
  return fmt::format("{} in {} on {}, loaded in {:.2f} s\n", report.model, formats_text(report.process->model),
                     report.process->device, report.process->load_seconds);
}

std::string workload_text(const WorkloadResult& result) {
  const Workload& workload = result.workload;
  return fmt::format("\n{} requests of {} tokens in and {} out, {} at a time, temperature {}: {:.3f} s\n",
                     workload.requests, workload.input_length, workload.output_length, workload.streams(),
                     workload.drawing.temperature, result.timing.seconds) +
         timing_text(result.timing);
}

std::string replay_text(const ReplayResult& result, const ReplayOptions& options) {
  const auto share_row = [](const std::string& label, double share) {
    return fmt::format("  {:<32}{:5.1f}%\n", label, 100 * share);
  };
  const Usage& usage = result.timing.usage;
  return fmt::format("\n{} requests at {:.3g} a second: {} finished, with {} tokens in and {} out: {:.3f} s\n",
                     result.requests, result.rate, result.requests - result.failed, usage.prompt_tokens,
                     usage.output_tokens, result.timing.seconds) +
         share_row(fmt::format("First token within {:g} ms", options.first_token_limit_ms), result.first_token_share) +
         share_row(fmt::format("Between tokens within {:g} ms", options.between_tokens_limit_ms),
                   result.between_tokens_share) +
         share_row("Within both", result.both_share) + timing_text(result.timing);
}

std::string step_text(const StepResult& step) {
  std::size_t width = 6;
  for (const KernelRow& row : step.kernels) width = std::max(width, row.name.size());
  std::string text = fmt::format("\nStep {}: {:.3f} ms, {:.1f} tokens/s, {:.1f}% of the ceiling\n", step.mix,
                                 step.milliseconds, step.tokens_per_second, step.ceiling_percent);
  text += fmt::format("  {:<{}}{:>10}{:>12}{:>8}{:>10}{:>10}{:>9}\n", "kernel", width, "launches", "us each", "share",
                      "GB/s", "TFLOP/s", "ceiling");
  for (const KernelRow& row : step.kernels) {
    text += fmt::format("  {:<{}}{:10}{:12.2f}{:7.1f}%{:10.1f}{:10.3f}{:8.1f}%\n", row.name, width, row.launches,
                        row.microseconds_each, row.share_percent, row.gb_per_second, row.tflop_per_second,
                        row.ceiling_percent);
  }
  return text + fmt::format("  Timed alone, the kernels take {:.3f} ms. Ceilings: {:.1f} GB/s, {:.3f} TFLOP/s.\n",
                            step.kernel_milliseconds, step.ceiling_gb_per_second, step.ceiling_tflop_per_second);
}

std::string totals_text(const EngineStats& totals) {
  if (totals.progress == 0) return "";
  const auto steps = static_cast<double>(totals.progress);
  return fmt::format("\n{} steps of {:.0f} rows and {:.2f} ms on average, with {:.2f} ms on the host; {} preemptions\n",
                     totals.progress, static_cast<double>(totals.rows) / steps, 1e3 * totals.step_seconds / steps,
                     1e3 * totals.host_seconds / steps, totals.preemptions);
}

std::string memory_text(const ProcessFacts& process) {
  return fmt::format("\nPeak resident memory: {}\n", format_bytes(process.peak_resident_bytes));
}

}  // namespace bolide::cli
