#include "cli/bench/report.h"

#include <fmt/core.h>

#include "cli/terminal.h"

namespace bolide::cli {
namespace {

std::string spread_row(std::string_view label, const std::optional<Spread>& spread) {
  if (!spread) return "";
  return fmt::format("  {:<26}{:12.3f}{:12.3f}{:12.3f}\n", label, spread->mean, spread->median, spread->p99);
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
  std::string text = fmt::format("\n{} requests of {} tokens in and {} out, {} at a time, temperature {}: {:.3f} s\n",
                                 workload.requests, workload.input_length, workload.output_length, workload.streams(),
                                 workload.temperature, result.seconds);
  text += fmt::format("  {:<26}{:12.1f}\n", "Output tokens/s", result.output_tokens_per_second);
  text += fmt::format("  {:<26}{:12.1f}\n", "Total tokens/s", result.total_tokens_per_second);
  text += fmt::format("  {:<26}{:12.2f}\n", "Requests/s", result.requests_per_second);
  text += fmt::format("  {:<26}{:12}\n", "Cached prompt tokens", result.usage.cached_tokens);
  text += fmt::format("  {:<26}{:>12}{:>12}{:>12}\n", "", "mean", "median", "p99");
  return text + spread_row("Time to first token, ms", result.first_token_ms) +
         spread_row("Time between tokens, ms", result.between_tokens_ms) +
         spread_row("Decode tokens/s a stream", result.stream_tokens_per_second);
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

std::string memory_text(const ProcessFacts& process) {
  return fmt::format("\nPeak resident memory: {}\n", format_bytes(process.peak_resident_bytes));
}

}  // namespace bolide::cli
