#include "bolide/inspect.h"

#include <fmt/format.h>

#include "cli/commands.h"
#include "cli/json_report.h"
#include "cli/terminal.h"

namespace bolide::cli {
namespace {

std::string inspection_text(const std::string& name, const Inspection& inspection) {
  std::string text;
  const auto row = [&](std::string_view label, std::string_view value) {
    text += fmt::format("{:<16}{}\n", label, value);
  };
  const ModelInfo& model = inspection.model;
  row("Model", name);
  if (!model.architecture.empty()) row("Architecture", model.architecture);
  if (model.parameters > 0) {
    row("Parameters", fmt::format("{:.1f} million in {}", static_cast<double>(model.parameters) / 1e6, model.dtype));
    row("Weights", fmt::format("{}", fmt::join(model.weight_formats, ", ")));
    if (!model.input_formats.empty()) row("Layer inputs", fmt::format("{}", fmt::join(model.input_formats, ", ")));
    row("KV cache type", model.kv_cache_dtype);
    row("Vocabulary", fmt::format("{} tokens", model.vocabulary));
    row("Context", fmt::format("{} tokens", model.max_context));
  }
  row("Tokenizer", model.has_tokenizer ? "yes" : "no");
  row("Chat template", model.has_chat_template ? "yes" : "no");
  for (const DeviceInfo& device : inspection.devices) {
    const std::string memory = format_bytes(device.free_bytes) + " free of " + format_bytes(device.total_bytes);
    row("Device " + device.kind, fmt::format("{}{}{}", device.name, device.name.empty() ? "" : ", ",
                                             device.problem.empty() ? memory : "not usable: " + device.problem));
  }
  if (const auto& plan = inspection.plan) {
    row("Memory plan", "on " + plan->device.kind);
    row("  Weights", format_bytes(plan->weight_bytes));
    row("  Activations", fmt::format("{} for steps of {} tokens and {} requests", format_bytes(plan->activation_bytes),
                                     plan->max_step_tokens, plan->max_sequences));
    if (plan->adapter_bytes > 0) row("  Adapters", format_bytes(plan->adapter_bytes));
    row("  KV cache", fmt::format("{} for {} tokens", format_bytes(plan->kv_cache_bytes), plan->kv_cache_tokens));
  }
  row("Can be served", inspection.problems.empty() ? "yes" : "no");
  for (const std::string& problem : inspection.problems) row("  Problem", problem);
  return text;
}

}  // namespace

int run_inspect(const InspectOptions& options) {
  const Inspection inspection = inspect(options.engine);
  const std::string& name = options.engine.model;
  print(options.json ? inspection_json(name, inspection) : inspection_text(name, inspection));
  return inspection.problems.empty() ? 0 : 1;
}

}  // namespace bolide::cli
