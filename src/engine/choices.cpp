#include "engine/choices.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/error.h"
#include "core/log.h"
#include "core/output.h"
#include "engine/sampling.h"

namespace bolide {
namespace {

constexpr int kMostChoices = 128;
// These keep a score finite.
constexpr double kLargestLengthPenalty = 10, kLargestDiversity = 1000;

void check_beams(const BeamSearch& beams) {
  check_range("num_beams", beams.width.value_or(1), 1, kMostChoices);
  check_range("length_penalty", beams.length_penalty.value_or(1), -kLargestLengthPenalty, kLargestLengthPenalty);
  check_range("the beams' diversity", beams.diversity, 0, kLargestDiversity);
}

// Clients send neutral values without meaning to sample.
void check_without_sampling(const Sampling& sampling) {
  if (sampling.temperature == 0.0f) return;
  const std::pair<bool, const char*> settings[] = {{sampling.temperature.value_or(1) != 1, "temperature"},
                                                   {sampling.top_k.value_or(0) != 0, "top_k"},
                                                   {sampling.top_p.value_or(1) != 1, "top_p"},
                                                   {sampling.min_p.value_or(0) != 0, "min_p"},
                                                   {sampling.typical_p.value_or(1) != 1, "typical_p"},
                                                   {sampling.top_p_decay.has_value(), "top_p_decay"}};
  for (const auto& [is_set, name] : settings) {
    if (is_set) fail(ErrorCode::unsupported, "beam search does not sample, so it cannot be combined with {}", name);
  }
}

// Numbers the Outputs of a request's streams. With `best_of` it keeps them until all have ended. Only the output thread
// uses it.
class Gatherer {
 public:
  Gatherer(RequestId id, const Request& request, const StreamContext& context, OutputCallback callback)
      : id_(id),
        context_(context),
        callback_(std::move(callback)),
        open_choices_(request.n),
        candidates_(request.best_of > 1 ? *request.best_of : 0),
        open_candidates_(std::ssize(candidates_)) {}

  void take(int index, Output&& output) {
    if (candidates_.empty()) return deliver(index, std::move(output));
    if (output.error && !error_) {
      error_ = output.error;
      context_.cancel(id_);
    }
    open_candidates_ -= output.finish.has_value();
    join_output(candidates_[index], std::move(output));
    if (open_candidates_ == 0) deliver_best();
  }

 private:
  void deliver(int choice, Output&& output) {
    output.choice = choice;
    if (output.finish) output.open_choices = --open_choices_;
    try {
      callback_(std::move(output));
    } catch (...) {
      log(LogLevel::warning, "the output callback of request {} threw an exception", id_);
      context_.cancel(id_);
    }
  }

  void deliver_best() {
    // The others found the first one's prompt in the cache, which is not the request's gain.
    const std::int64_t cached_tokens = candidates_.front().usage.cached_tokens;
    const bool is_cancelled =
        std::ranges::count(candidates_, std::optional(FinishReason::cancelled), &Output::finish) > 0;
    std::ranges::stable_sort(candidates_, std::greater(), &Output::score);
    for (int choice = 0; open_choices_ > 0; ++choice) {
      Output& output = candidates_[choice];
      output.usage.cached_tokens = cached_tokens;
      if (error_ || is_cancelled) output.finish = error_ ? FinishReason::error : FinishReason::cancelled;
      output.error = error_;
      deliver(choice, std::move(output));
    }
  }

  RequestId id_;
  const StreamContext& context_;
  OutputCallback callback_;
  int open_choices_;
  std::vector<Output> candidates_;
  std::ptrdiff_t open_candidates_;
  std::optional<Error> error_;  // The first of a candidate.
};

}  // namespace

void check_choices(const Request& request) {
  check_range("n", request.n, 1, kMostChoices);
  check_range("best_of", request.best_of.value_or(request.n), request.n, kMostChoices);
  check_beams(request.beams);
  const int width = request.beams.width.value_or(1);
  if (width == 1) return;
  if (request.n > width) {
    fail(ErrorCode::invalid_argument, "n should be at most num_beams, which is {}, found {}", width, request.n);
  }
  if (request.best_of > 1) fail(ErrorCode::unsupported, "beam search cannot be combined with best_of");
  check_without_sampling(request.sampling);
}

std::shared_ptr<SearchOptions> search_for(const Request& request, const GenerationConfig& defaults, int vocabulary) {
  BeamSearch beams = request.beams;
  const bool takes_default = defaults.beams.width >= request.n && request.best_of.value_or(1) == 1 &&
                             request.max_tokens != 0 &&
                             choice_for(request.sampling, defaults, vocabulary).temperature == 0;
  if (!beams.width && takes_default) beams.width = defaults.beams.width;
  if (beams.width.value_or(1) == 1) return nullptr;
  if (!beams.length_penalty) beams.length_penalty = defaults.beams.length_penalty;
  if (!beams.stopping) beams.stopping = defaults.beams.stopping;
  check_beams(beams);
  return std::make_shared<SearchOptions>(
      SearchOptions{.width = *beams.width,
                    .vocabulary = vocabulary,
                    .length_penalty = beams.length_penalty.value_or(1),
                    .stopping = beams.stopping.value_or(BeamSearch::Stopping::when_unlikely_to_improve),
                    .diversity = beams.diversity});
}

int ids_for(const Request& request) {
  const int streams = std::max(request.n, request.best_of.value_or(1));
  return streams == 1 ? 1 : 1 + streams;
}

std::vector<Job> jobs_for(Job job, const Request& request, const StreamContext& context, const StreamMaker& make_stream,
                          OutputCallback on_output) {
  std::vector<Job> jobs;
  const int streams = request.best_of.value_or(request.n);
  if (streams == 1) {
    job.recipient = make_stream(job, std::move(on_output));
    jobs.push_back(std::move(job));
    return jobs;
  }
  const auto gatherer = std::make_shared<Gatherer>(job.id, request, context, std::move(on_output));
  const auto stream_of = [&](const Job& own, int index) {
    return make_stream(own, [gatherer, index](Output&& output) { gatherer->take(index, std::move(output)); });
  };
  if (job.search) {
    job.recipient = stream_of(job, 0);
    for (int index = 1; index < streams; ++index) job.runners_up.push_back(stream_of(job, index));
    jobs.push_back(std::move(job));
    return jobs;
  }
  if (request.best_of) job.choice.alternatives = std::max(job.choice.alternatives, 0);
  for (int index = 0; index < streams; ++index) {
    Job& sample = jobs.emplace_back(job);
    sample.id += 1 + index;
    sample.family = job.id;
    if (index > 0) sample.elder = jobs.front().id;
    sample.choice.seed += index;
    if (job.constraint) sample.constraint = job.constraint->clone();
    sample.recipient = stream_of(sample, index);
  }
  return jobs;
}

}  // namespace bolide
