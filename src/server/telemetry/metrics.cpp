#include "server/telemetry/metrics.h"

#include <prometheus/counter.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>
#include <prometheus/text_serializer.h>

#include <cmath>

#include "server/deployment.h"
#include "server/telemetry/engine_metrics.h"

namespace bolide::server {
namespace {

using prometheus::Counter;
using prometheus::Family;
using prometheus::Histogram;
using prometheus::Labels;
using prometheus::Registry;
using Buckets = Histogram::BucketBoundaries;

template <class Bound>
Buckets buckets_of(int count, Bound bound) {
  Buckets buckets;
  for (int index = 1; index <= count; ++index) buckets.push_back(bound(index));
  return buckets;
}

// TGI's buckets.
Buckets time_buckets() {
  return buckets_of(35, [](int index) { return 0.0001 * std::pow(1.5, index); });
}

Buckets length_buckets(std::int64_t limit) {
  return buckets_of(100, [&](int index) { return static_cast<double>(limit) / 100 * index; });
}

Family<Counter>& counters(Registry& registry, const char* name, const char* help) {
  return prometheus::BuildCounter().Name(name).Help(help).Register(registry);
}

// Models that ask for the same name and labels share one.
Histogram& histogram(Registry& registry, const char* name, const char* help, const Labels& labels = {},
                     const Buckets& buckets = time_buckets()) {
  return prometheus::BuildHistogram().Name(name).Help(help).Register(registry).Add(labels, buckets);
}

// TGI tells two kinds of step apart.
struct StepInstruments {
  Registry& registry;
  Labels labels;
  Counter& count = counters(registry, "tgi_batch_inference_count", "Steps").Add(labels);
  Counter& success = counters(registry, "tgi_batch_inference_success", "Steps that finished").Add(labels);
  Histogram& whole = histogram(registry, "tgi_batch_inference_duration", "Seconds of a step", labels);
  Histogram& forward = histogram(registry, "tgi_batch_forward_duration", "Seconds of a step", labels);

  void observe(const StepStats& step) const {
    count.Increment();
    success.Increment();
    whole.Observe(step.seconds);
    forward.Observe(step.seconds);
  }
};

}  // namespace

struct ModelMetrics::Instruments {
  Registry& registry;
  Labels model;
  Buckets lengths;

  Histogram& first_token =
      histogram(registry, "bolide_first_token_seconds", "From a request's arrival to its first token", model);
  Histogram& token_gap = histogram(registry, "bolide_between_tokens_seconds", "Between a choice's outputs", model);
  Histogram& queue =
      histogram(registry, "bolide_queue_seconds", "A successful request's wait for its first step", model);
  Histogram& request = histogram(registry, "bolide_request_seconds", "All of a successful request", model);
  Histogram& step = histogram(registry, "bolide_step_seconds", "A step of the model", model);

  Histogram& tgi_request = histogram(registry, "tgi_request_duration", "Seconds of a request");
  Histogram& tgi_validation = histogram(registry, "tgi_request_validation_duration", "Seconds until it was queued");
  Histogram& tgi_queue = histogram(registry, "tgi_request_queue_duration", "Seconds in the queue");
  Histogram& tgi_inference = histogram(registry, "tgi_request_inference_duration", "Seconds after the queue");
  Histogram& tgi_per_token =
      histogram(registry, "tgi_request_mean_time_per_token_duration", "Seconds after the queue, over output tokens");
  Histogram& tgi_input = histogram(registry, "tgi_request_input_length", "Prompt tokens", {}, lengths);
  Histogram& tgi_generated = histogram(registry, "tgi_request_generated_tokens", "Output tokens", {}, lengths);
  Histogram& tgi_max_new = histogram(registry, "tgi_request_max_new_tokens", "The limit on output tokens", {}, lengths);
  Histogram& tgi_batch_size = histogram(registry, "tgi_batch_next_size", "Sequences in a step with prompt tokens", {},
                                        buckets_of(13, [](int index) { return 1 << (index - 1); }));
  StepInstruments tgi_prefill{registry, {{"method", "prefill"}}};
  StepInstruments tgi_decode{registry, {{"method", "decode"}}};
};

ModelMetrics::ModelMetrics(Registry& registry, const std::string& name, const Engine& engine)
    : instruments_(new Instruments{registry, {{"model", name}}, length_buckets(engine.model().max_context)}) {}

ModelMetrics::~ModelMetrics() = default;

void ModelMetrics::observe_first_token(Seconds wait) { instruments_->first_token.Observe(wait.count()); }

void ModelMetrics::observe_token_gap(Seconds gap) { instruments_->token_gap.Observe(gap.count()); }

void ModelMetrics::observe_success(const RequestRecord& record) {
  const std::vector<Phase> phases = record.phases();
  if (phases.empty()) return;
  const auto length_of = [](const Phase& phase) { return Seconds(phase.end - phase.start).count(); };
  const double whole = Seconds(record.ended - record.received).count();
  const double inference = Seconds(phases.back().end - phases[1].end).count();
  const auto output_tokens = static_cast<double>(record.usage.output_tokens);
  Instruments& all = *instruments_;
  all.request.Observe(whole);
  all.queue.Observe(length_of(phases[1]));
  all.tgi_request.Observe(whole);
  all.tgi_validation.Observe(length_of(phases[0]));
  all.tgi_queue.Observe(length_of(phases[1]));
  all.tgi_inference.Observe(inference);
  if (output_tokens > 0) all.tgi_per_token.Observe(inference / output_tokens);
  all.tgi_input.Observe(static_cast<double>(record.usage.prompt_tokens));
  all.tgi_generated.Observe(output_tokens);
  if (record.max_tokens) all.tgi_max_new.Observe(static_cast<double>(*record.max_tokens));
}

void ModelMetrics::observe_steps(std::span<const StepStats> steps) {
  for (const StepStats& step : steps) {
    if (step.index < next_step_) continue;
    next_step_ = step.index + 1;
    instruments_->step.Observe(step.seconds);
    (step.prompt_rows > 0 ? instruments_->tgi_prefill : instruments_->tgi_decode).observe(step);
    if (step.prompt_rows > 0) instruments_->tgi_batch_size.Observe(step.sequences);
  }
}

struct Metrics::Instruments {
  Registry registry;
  Family<Counter>& replies = counters(registry, "bolide_http_requests_total", "Replies by route and status");
  Family<Counter>& generations = counters(registry, "bolide_requests_total", "Requests to generate, by outcome");
  Counter& tgi_count = counters(registry, "tgi_request_count", "Requests to generate").Add({});
  Counter& tgi_success = counters(registry, "tgi_request_success", "Requests that succeeded").Add({});
  Family<Counter>& tgi_failure = counters(registry, "tgi_request_failure", "Requests that failed");
};

Metrics::Metrics() : instruments_(std::make_unique<Instruments>()) {}

Metrics::~Metrics() = default;

ModelMetrics& Metrics::add_model(const std::string& name, const Engine& engine) {
  return models_.emplace_back(instruments_->registry, name, engine);
}

void Metrics::observe(const RequestRecord& record) {
  Instruments& all = *instruments_;
  all.replies.Add({{"route", std::string(record.path())}, {"status", std::to_string(record.status)}}).Increment();
  if (!record.route || record.route->kind != RouteKind::generation) return;
  const std::string outcome(record.outcome());
  if (outcome == "success") {
    record.metrics->observe_success(record);
    all.tgi_success.Increment();
  } else {
    all.tgi_failure.Add({{"err", outcome}}).Increment();
  }
  all.generations.Add({{"outcome", outcome}}).Increment();
  all.tgi_count.Increment();
}

std::string Metrics::text(const Deployment& deployment) const {
  const prometheus::TextSerializer serializer;
  return serializer.Serialize(engine_metrics(deployment)) + serializer.Serialize(instruments_->registry.Collect());
}

}  // namespace bolide::server
