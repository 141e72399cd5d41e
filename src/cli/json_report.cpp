#include "cli/json_report.h"

#include <nlohmann/json.hpp>

#include "core/json.h"

namespace bolide::cli {
namespace {

// Paths need not be UTF-8.
std::string pretty(const Json& json) { return json.dump(2, ' ', true, Json::error_handler_t::replace) + '\n'; }

Json json_of(const DeviceInfo& device) {
  return {{"kind", device.kind},
          {"name", device.name},
          {"total_bytes", device.total_bytes},
          {"free_bytes", device.free_bytes},
          {"problem", device.problem.empty() ? Json() : Json(device.problem)}};
}

Json json_of(const MemoryPlan& plan) {
  return {{"device", plan.device.kind},
          {"weight_bytes", plan.weight_bytes},
          {"activation_bytes", plan.activation_bytes},
          {"adapter_bytes", plan.adapter_bytes},
          {"kv_cache_bytes", plan.kv_cache_bytes},
          {"kv_cache_tokens", plan.kv_cache_tokens},
          {"max_step_tokens", plan.max_step_tokens},
          {"max_sequences", plan.max_sequences}};
}

Json json_of(const std::optional<Spread>& spread) {
  if (!spread) return nullptr;
  return {{"mean", spread->mean}, {"median", spread->median}, {"p90", spread->p90}, {"p99", spread->p99}};
}

Json with_timing(Json json, const Timing& timing) {
  json.update(Json{{"seconds", timing.seconds},
                   {"input_tokens", timing.usage.prompt_tokens},
                   {"cached_tokens", timing.usage.cached_tokens},
                   {"output_tokens", timing.usage.output_tokens},
                   {"requests_per_second", timing.requests_per_second},
                   {"output_tokens_per_second", timing.output_tokens_per_second},
                   {"total_tokens_per_second", timing.total_tokens_per_second},
                   {"time_to_first_token_ms", json_of(timing.first_token_ms)},
                   {"time_between_tokens_ms", json_of(timing.between_tokens_ms)},
                   {"stream_tokens_per_second", json_of(timing.stream_tokens_per_second)}});
  return json;
}

Json json_of(const WorkloadResult& result) {
  return with_timing({{"input_len", result.workload.input_length},
                      {"output_len", result.workload.output_length},
                      {"requests", result.workload.requests},
                      {"concurrency", result.workload.streams()},
                      {"temperature", result.workload.drawing.temperature}},
                     result.timing);
}

Json json_of(const ReplayResult& result) {
  const Json shares = {{"first_token", result.first_token_share},
                       {"between_tokens", result.between_tokens_share},
                       {"both", result.both_share}};
  return with_timing(
      {{"rate", result.rate}, {"requests", result.requests}, {"failed", result.failed}, {"share_within", shares}},
      result.timing);
}

Json json_of(const KernelRow& row) {
  return {{"name", row.name},
          {"launches", row.launches},
          {"microseconds_each", row.microseconds_each},
          {"share_percent", row.share_percent},
          {"gb_per_second", row.gb_per_second},
          {"tflop_per_second", row.tflop_per_second},
          {"ceiling_percent", row.ceiling_percent}};
}

Json json_of(const StepResult& step) {
  Json kernels = Json::array();
  for (const KernelRow& row : step.kernels) kernels.push_back(json_of(row));
  return {{"mix", step.mix},
          {"milliseconds", step.milliseconds},
          {"tokens_per_second", step.tokens_per_second},
          {"ceiling_percent", step.ceiling_percent},
          {"ceiling_gb_per_second", step.ceiling_gb_per_second},
          {"ceiling_tflop_per_second", step.ceiling_tflop_per_second},
          {"kernel_milliseconds", step.kernel_milliseconds},
          {"kernels", std::move(kernels)}};
}

}  // namespace

std::string inspection_json(const std::string& name, const Inspection& inspection) {
  const ModelInfo& model = inspection.model;
  Json devices = Json::array();
  for (const DeviceInfo& device : inspection.devices) devices.push_back(json_of(device));
  return pretty({{"model", name},
                 {"can_be_served", inspection.problems.empty()},
                 {"problems", inspection.problems},
                 {"architecture", model.architecture},
                 {"dtype", model.dtype},
                 {"weight_formats", model.weight_formats},
                 {"input_formats", model.input_formats},
                 {"kv_cache_dtype", model.kv_cache_dtype},
                 {"parameters", model.parameters},
                 {"vocabulary", model.vocabulary},
                 {"max_context", model.max_context},
                 {"has_tokenizer", model.has_tokenizer},
                 {"has_chat_template", model.has_chat_template},
                 {"devices", std::move(devices)},
                 {"plan", inspection.plan ? json_of(*inspection.plan) : Json()}});
}

std::string perplexity_json(const PerplexityOptions& options, const PerplexityReport& report) {
  Json json = {{"model", options.engine.model},
               {"context", options.corpus.context},
               {"windows", report.windows},
               {"tokens", report.tokens},
               {"perplexity", report.perplexity}};
  if (const auto& comparison = report.comparison) {
    json["against"] = {{"model", options.against.value()},
                       {"perplexity", comparison->reference_perplexity},
                       {"kl_divergence", comparison->kl_divergence},
                       {"top1_agreement", comparison->top1_agreement}};
  }
  return pretty(json);
}

std::string bench_json(const BenchReport& report) {
  Json json = {{"model", report.model}};
  if (report.url) json["url"] = *report.url;
  if (report.process) {
    json["device"] = report.process->device;
    json["dtype"] = report.process->model.dtype;
    json["weight_formats"] = report.process->model.weight_formats;
    json["input_formats"] = report.process->model.input_formats;
    json["kv_cache_dtype"] = report.process->model.kv_cache_dtype;
    json["load_seconds"] = report.process->load_seconds;
    json["peak_resident_bytes"] = report.process->peak_resident_bytes;
    const EngineStats& totals = report.process->totals;
    json["totals"] = {{"steps", totals.progress},
                      {"rows", totals.rows},
                      {"step_seconds", totals.step_seconds},
                      {"host_seconds", totals.host_seconds},
                      {"preemptions", totals.preemptions}};
  }
  if (report.workload) json.update(json_of(*report.workload));
  for (const ReplayResult& result : report.replays) json["replays"].push_back(json_of(result));
  for (const StepResult& step : report.steps) json["steps"].push_back(json_of(step));
  return pretty(json);
}

}  // namespace bolide::cli
