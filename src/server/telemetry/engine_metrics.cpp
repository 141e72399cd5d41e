#include "server/telemetry/engine_metrics.h"

#include <algorithm>
#include <ctime>

namespace bolide::server {
namespace {

using prometheus::ClientMetric;
using prometheus::MetricFamily;
using prometheus::MetricType;

class FamilyList {
 public:
  void add(std::string_view name, const char* help, auto value, std::vector<ClientMetric::Label> labels = {}) {
    auto family = std::ranges::find(families_, name, &MetricFamily::name);
    if (family == families_.end()) {
      const MetricType type = name.ends_with("_total") ? MetricType::Counter : MetricType::Gauge;
      family = families_.insert(family, {.name = std::string(name), .help = help, .type = type});
    }
    const auto number = static_cast<double>(value);
    family->metric.push_back({.label = std::move(labels), .counter = {number}, .gauge = {number}});
  }

  std::vector<MetricFamily> take() { return std::move(families_); }

 private:
  std::vector<MetricFamily> families_;
};

double share_of(std::int64_t part, std::int64_t whole) {
  return static_cast<double>(part) / static_cast<double>(std::max<std::int64_t>(whole, 1));
}

void add_own_metrics(FamilyList& list, const HostedModel& model) {
  const EngineStats stats = model.engine.stats();
  const auto add = [&](std::string_view name, const char* help, auto value) {
    list.add(name, help, value, {{"model", model.name}});
  };
  const std::int64_t capacity = model.engine.memory_plan().kv_cache_tokens;
  add("bolide_requests_open", "HTTP requests that count against the limit", model.open_requests.load());
  add("bolide_sequences_waiting", "Sequences in the queue", stats.waiting);
  add("bolide_sequences_running", "Sequences that take part in steps", stats.running);
  add("bolide_kv_cache_usage_ratio", "The share of the KV cache that requests hold",
      share_of(stats.kv_tokens_in_use, capacity));
  add("bolide_kv_cache_capacity_tokens", "What the KV cache holds", capacity);
  add("bolide_kv_cache_reusable_tokens", "Cached prefixes that no request holds", stats.kv_tokens_cached);
  add("bolide_host_cache_bytes", "KV that is kept in host memory", stats.host_cache_bytes);
  add("bolide_prompt_tokens_total", "Prompt tokens, cached or not", stats.prompt_tokens);
  add("bolide_cached_tokens_total", "Prompt tokens that the prefix cache gave", stats.cached_tokens);
  add("bolide_output_tokens_total", "Generated tokens", stats.output_tokens);
  add("bolide_offloaded_tokens_total", "Tokens whose KV went to host memory", stats.offloaded_tokens);
  add("bolide_restored_tokens_total", "Tokens whose KV came back from host memory", stats.restored_tokens);
  add("bolide_preemptions_total", "Times that a sequence gave up its pages", stats.preemptions);
  add("bolide_timeouts_total", "Requests that ran past their time limit", stats.timeouts);
  add("bolide_host_seconds_total", "The step loop's own time", stats.host_seconds);
}

// The value is a time, by which a gateway tells the newest series.
void add_adapter_metric(FamilyList& list, const std::list<HostedModel>& models) {
  std::int64_t slots = 0;
  std::string on_device;
  for (const HostedModel& model : models) {
    // Adapters are bounded by their bytes, so this counts how many of the largest would fit.
    std::int64_t largest = 0;
    for (const AdapterInfo& adapter : model.engine.adapters()) {
      largest = std::max(largest, adapter.bytes);
      if (adapter.on_device) on_device.append(on_device.empty() ? "" : ",") += adapter.name;
    }
    const std::int64_t room = model.engine.memory_plan().adapter_bytes;
    slots += largest > 0 ? room / largest : room > 0;
  }
  list.add("vllm:lora_requests_info", "For gateways: the adapters on the device", std::time(nullptr),
           {{"max_lora", std::to_string(slots)}, {"running_lora_adapters", on_device}, {"waiting_lora_adapters", ""}});
}

}  // namespace

std::vector<MetricFamily> engine_metrics(const Deployment& deployment) {
  FamilyList list;
  for (const HostedModel& model : deployment.models) add_own_metrics(list, model);
  const EngineTotals sum = deployment.totals();
  list.add("tgi_queue_size", "Sequences in the queue", sum.waiting);
  list.add("tgi_batch_current_size", "Sequences that take part in steps", sum.running);
  list.add("tgi_batch_current_max_tokens", "KV tokens that requests hold", sum.kv_tokens_in_use);
  list.add("tgi_batch_max_total_tokens", "What the KV cache holds", sum.kv_tokens);
  // The names that the Kubernetes inference gateway reads unless it is told others.
  list.add("vllm:num_requests_waiting", "For gateways: sequences in the queue", sum.waiting);
  list.add("vllm:num_requests_running", "For gateways: sequences that take part in steps", sum.running);
  for (const char* name : {"vllm:kv_cache_usage_perc", "vllm:gpu_cache_usage_perc"}) {
    list.add(name, "For gateways: the share of the KV cache in use, from 0 to 1",
             share_of(sum.kv_tokens_in_use, sum.kv_tokens));
  }
  add_adapter_metric(list, deployment.models);
  return list.take();
}

}  // namespace bolide::server
