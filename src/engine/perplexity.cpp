// Windows run a chunk at a time, so that no more than one chunk's logits are ever held.
#include "bolide/perplexity.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>
#include <utility>

#include "core/error.h"
#include "core/host.h"
#include "core/thread_pool.h"
#include "engine/load.h"
#include "engine/windows.h"

namespace bolide {
namespace {

constexpr int kChunkTokens = 256;

class Scorer {
 public:
  Scorer(EngineOptions options, const Corpus& corpus)
      : name_(options.model),
        loaded_(load(sized(std::move(options), corpus.context))),
        windows_(cut_windows(corpus, loaded_.text.tokenizer(), model())) {}

  const std::string& name() const { return name_; }
  const ModelInfo& model() const { return loaded_.validator.model; }
  const Tokenizer& tokenizer() const { return *loaded_.text.tokenizer(); }
  const std::vector<std::vector<Token>>& windows() const { return windows_; }
  int chunk_tokens() const { return loaded_.runner->program().limits.outputs; }
  double perplexity() const { return std::exp(surprise_ / static_cast<double>(tokens_)); }
  std::int64_t tokens() const { return tokens_; }

  // Predicts the successors of `count` tokens, after those before them have run.
  StepOutcome predict(std::span<const Token> window, int first, int count, bool with_logits) {
    std::vector<std::int32_t> pages(divide_up(first + count, loaded_.runner->program().page_size));
    std::iota(pages.begin(), pages.end(), 0);
    StepPlan plan{.read_results = with_logits};
    plan.add({.position = first, .prompt_length = static_cast<int>(window.size())}, window.subspan(first, count),
             pages);
    for (int row = 0; row < count; ++row) {
      plan.choices.push_back({.row = row, .given = window[first + row + 1], .alternatives = 1});
    }
    loaded_.runner->submit(plan);
    StepOutcome outcome = loaded_.runner->wait();
    for (const Chosen& chosen : outcome.chosen) {
      if (chosen.token == Chosen::kNotFinite) fail(ErrorCode::numeric, "{} gave logits that are not finite", name_);
      surprise_ -= chosen.logprob;
    }
    tokens_ += count;
    return outcome;
  }

 private:
  // The cache holds one window, which leaves the device's memory to the other model.
  static EngineOptions sized(EngineOptions options, int context) {
    options.max_context = options.max_context.value_or(context);
    options.kv_cache_tokens = options.kv_cache_tokens.value_or(*options.max_context);
    options.max_step_tokens = options.max_step_tokens.value_or(kChunkTokens);
    options.max_sequences = options.max_sequences.value_or(kChunkTokens);
    return options;
  }

  std::string name_;
  LoadedModel loaded_;
  std::vector<std::vector<Token>> windows_;
  double surprise_ = 0;
  std::int64_t tokens_ = 0;
};

void require_same_tokens(const Scorer& first, const Scorer& second) {
  const auto refuse = [&](const std::string& how) {
    fail(ErrorCode::invalid_argument, "{} and {} tokenize differently, so they cannot be compared: {}", first.name(),
         second.name(), how);
  };
  if (first.model().vocabulary != second.model().vocabulary) {
    refuse(
        fmt::format("their vocabularies have {} and {} tokens", first.model().vocabulary, second.model().vocabulary));
  }
  for (Token token = 0; token < std::min(first.tokenizer().size(), second.tokenizer().size()); ++token) {
    if (first.tokenizer().token_bytes(token) != second.tokenizer().token_bytes(token)) {
      refuse(fmt::format("the id {} names different tokens", token));
    }
  }
  if (first.windows() != second.windows()) refuse("they give the text different ids");
}

// KL(p || q), from logits.
double divergence(std::span<const float> p, std::span<const float> q) {
  const float p_top = std::ranges::max(p), q_top = std::ranges::max(q);
  double p_total = 0, q_total = 0, gap = 0;
  for (std::size_t i = 0; i < p.size(); ++i) {
    const float from = p[i] - p_top, to = q[i] - q_top, weight = std::exp(from);
    p_total += weight;
    q_total += std::exp(to);
    if (weight > 0) gap += double{weight} * (from - to);
  }
  return gap / p_total + std::log(q_total / p_total);
}

// Adds the chunk's divergences and agreements to `sums`.
void compare(const StepOutcome& reference, const StepOutcome& model, ThreadPool& pool, Comparison& sums) {
  const std::size_t rows = model.chosen.size(), width = model.results.front().size() / sizeof(float) / rows;
  const auto logits = [&](const StepOutcome& outcome, std::int64_t row) {
    return std::span(reinterpret_cast<const float*>(outcome.results.front().data()) + row * width, width);
  };
  std::vector<double> divergences(rows);
  pool.for_each(std::ssize(divergences),
                [&](std::int64_t row) { divergences[row] = divergence(logits(reference, row), logits(model, row)); });
  for (std::size_t row = 0; row < rows; ++row) {
    sums.kl_divergence += divergences[row];
    sums.top1_agreement += reference.chosen[row].alternatives[0].token == model.chosen[row].alternatives[0].token;
  }
}

}  // namespace

PerplexityReport measure_perplexity(const PerplexityOptions& options) {
  check_corpus(options.corpus);
  const EngineOptions& engine = options.engine;
  if (!engine.adapters.empty()) fail(ErrorCode::unsupported, "perplexity is measured without adapters");
  if (engine.rolling_window != 0) fail(ErrorCode::unsupported, "perplexity is measured without a rolling window");
  Scorer model(engine, options.corpus);
  std::optional<Scorer> reference;
  if (options.against) {
    reference.emplace(EngineOptions{.model = *options.against,
                                    .device = engine.device,
                                    .threads = engine.threads,
                                    .on_download = engine.on_download},
                      options.corpus);
    require_same_tokens(model, *reference);
  }

  const std::int64_t windows = std::min(std::ssize(model.windows()), options.corpus.max_windows.value_or(INT64_MAX));
  const int chunk = std::min(model.chunk_tokens(), kChunkTokens);
  ThreadPool pool(reference ? engine.threads.value_or(usable_cores()) : 1);
  Comparison sums;
  for (std::int64_t index = 0; index < windows; ++index) {
    const std::vector<Token>& window = model.windows()[index];
    const int length = static_cast<int>(window.size()) - 1;
    for (int first = 0; first < length; first += chunk) {
      const int count = std::min(chunk, length - first);
      const StepOutcome outcome = model.predict(window, first, count, reference.has_value());
      if (reference) compare(reference->predict(window, first, count, true), outcome, pool, sums);
      const double done = static_cast<double>(index) + static_cast<double>(first + count) / length;
      if (options.on_progress) options.on_progress(done / static_cast<double>(windows));
    }
  }

  PerplexityReport report{.windows = windows, .tokens = model.tokens(), .perplexity = model.perplexity()};
  if (reference) {
    const auto tokens = static_cast<double>(report.tokens);
    report.comparison = {reference->perplexity(), sums.kl_divergence / tokens, sums.top1_agreement / tokens};
  }
  return report;
}

}  // namespace bolide
