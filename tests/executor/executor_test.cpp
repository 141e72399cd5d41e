#include <gmock/gmock.h>
#include <rapidcheck.h>

#include <algorithm>
#include <numeric>
#include <random>

#include "core/error.h"
#include "executor/expect_error.h"
#include "executor/recorder.h"
#include "executor/toy_model.h"

namespace bolide {
namespace {

using testing::Each;
using testing::ElementsAre;

constexpr Token kEndTokens[] = {7, 9};

std::vector<Token> counting(int first, int count) {
  std::vector<Token> tokens(count);
  std::iota(tokens.begin(), tokens.end(), first);
  return tokens;
}

Job job_of(std::vector<Token> prompt, int max_tokens, std::uint64_t seed = 0) {
  return {.prompt = std::move(prompt), .max_tokens = max_tokens, .choice = {.seed = seed}};
}

std::vector<Job> distinct_jobs(int count, int prompt_length, int max_tokens) {
  std::vector<Job> jobs;
  for (int i = 0; i < count; ++i) jobs.push_back(job_of(counting(i, prompt_length), max_tokens, i));
  return jobs;
}

// The job's results, worked out without a cache or a batch.
Record expected_of(const Job& job) {
  Record record{.reason = FinishReason::length};
  std::vector<Token> tokens(job.prompt.begin(), job.scores_prompt ? job.prompt.begin() + 1 : job.prompt.end());
  while (tokens.size() < job.prompt.size() + job.max_tokens && record.reason == FinishReason::length) {
    const bool is_given = tokens.size() < job.prompt.size();
    const Token token = is_given ? job.prompt[tokens.size()] : toy::token_after(tokens, job.choice.seed);
    record.tokens.push_back(token);
    record.logprobs.push_back(toy::score_after(tokens));
    if (job.reports_logits) record.logits.push_back({record.logprobs.back()});
    tokens.push_back(token);
    if (!is_given && std::ranges::count(job.end_tokens, token)) record.reason = FinishReason::end_of_sequence;
  }
  return record;
}

bool agrees(const Record& found, const Record& expected) {
  return found.tokens == expected.tokens && found.logprobs == expected.logprobs && found.logits == expected.logits &&
         found.reason == expected.reason;
}

bool is_at_rest(const Recorder& recorder) {
  const EngineStats stats = recorder.executor.stats();
  return stats.waiting == 0 && stats.running == 0 && stats.kv_tokens_in_use == 0;
}

class ExecutorAtDepth : public testing::TestWithParam<int> {
 protected:
  void start(const toy::Options& options = {}, std::int64_t max_prompt_tokens = INT64_MAX) {
    model.emplace(options);
    model->on_step = [this](const Step& step) {
      rows.push_back(step.rows);
      if (on_step) on_step(step);
    };
    recorder.emplace(model->runner(),
                     ExecutorOptions{.depth = GetParam(), .max_waiting = 300, .max_prompt_tokens = max_prompt_tokens});
  }

  const Record& run_checked(Job job) {
    const Record expected = expected_of(job);
    const Record& record = recorder->run(std::move(job));
    EXPECT_TRUE(agrees(record, expected));
    return record;
  }

  void run_all_checked(std::vector<Job> jobs) {
    std::vector<Record> expected;
    for (const Job& job : jobs) expected.push_back(expected_of(job));
    recorder->submit_together(std::move(jobs));
    for (RequestId id = 0; id < expected.size(); ++id) EXPECT_TRUE(agrees(recorder->wait(id), expected[id])) << id;
    EXPECT_TRUE(is_at_rest(*recorder));
  }

  std::vector<int> rows;
  std::function<void(const Step&)> on_step;
  std::optional<toy::Model> model;
  std::optional<Recorder> recorder;
};

INSTANTIATE_TEST_SUITE_P(, ExecutorAtDepth, testing::Values(1, 2));

TEST_P(ExecutorAtDepth, GivesTheSameResultsWhateverTheLimitsAndTheCompany) {
  std::int64_t preemptions = 0, cached_tokens = 0, cancelled = 0;
  EXPECT_TRUE(rc::check([&] {
    std::mt19937 random(*rc::gen::noShrink(rc::gen::resize(100, rc::gen::arbitrary<std::uint32_t>())));
    const auto between = [&](int low, int high) { return std::uniform_int_distribution(low, high)(random); };
    const int page_size = between(1, 8), spans = between(1, 8), fewest_pages = divide_up(64, page_size);
    const int window = between(0, 1) * between(1, 20);
    toy::Model toy({.limits = {.rows = spans + between(0, 24),
                               .outputs = spans + between(0, 3),
                               .spans = spans,
                               .pages = fewest_pages * between(1, 4)},
                    .pages = fewest_pages + between(0, 2 * fewest_pages),
                    .page_size = page_size,
                    .window = window,
                    .window_pages = divide_up(window, page_size) + between(1, fewest_pages)});
    const ExecutorOptions options{
        .depth = GetParam(),
        .host_cache_bytes = between(0, 1) * between(1, 4000),
        .policies = {.capacity = between(0, 4) ? CapacityPolicy::fill : CapacityPolicy::never_evict,
                     .budget = {.seconds = 1.0 * between(0, 30),
                                .fewest_prompt_rows = between(1, 4),
                                .tile_rows = between(1, 4)},
                     .cost = {.rates = {.rows = 1, .keys_scored = 0.1}}}};

    // Prompts go on from earlier prompts and answers, as chats do.
    std::vector<std::vector<Token>> histories = {{}};
    std::vector<Job> jobs;
    std::vector<Record> expected;
    for (int i = 0; i < 40; ++i) {
      std::vector<Token> tokens = histories[between(0, i)];
      tokens.resize(between(0, std::min<int>(tokens.size(), 30)));
      for (int more = between(tokens.empty(), 8); more > 0; --more) tokens.push_back(between(0, toy::kVocabulary - 1));
      Job& job = jobs.emplace_back(job_of(tokens, between(0, 64 - static_cast<int>(tokens.size())), random()));
      job.scores_prompt = between(0, 3) == 0;
      job.reports_logits = between(0, 3) == 0;
      if (between(0, 3)) job.end_tokens = kEndTokens;
      job.priority = between(0, 5) == 0;
      const std::vector<Token>& answer = expected.emplace_back(expected_of(job)).tokens;
      if (job.scores_prompt) tokens.resize(1);
      tokens.insert(tokens.end(), answer.begin(), answer.end());
      histories.push_back(tokens);
    }

    std::vector<bool> was_cancelled(jobs.size());
    Recorder toy_recorder(toy.runner(), options);
    toy.on_step = [&](const Step&) {
      if (between(0, 40) > 0) return;
      const int id = between(0, 39);
      was_cancelled[id] = true;
      toy_recorder.executor.cancel(id);
    };
    toy_recorder.submit_together(std::move(jobs));
    for (RequestId id = 0; id < expected.size(); ++id) toy_recorder.wait(id);
    RC_ASSERT(is_at_rest(toy_recorder));
    toy_recorder.executor.stop();

    for (RequestId id = 0; id < expected.size(); ++id) {
      const Record& record = toy_recorder.wait(id);
      if (was_cancelled[id] && record.reason == FinishReason::cancelled) {
        RC_ASSERT(std::ranges::mismatch(record.logprobs, expected[id].logprobs).in1 == record.logprobs.end());
        ++cancelled;
      } else {
        RC_ASSERT(agrees(record, expected[id]));
      }
      cached_tokens += record.cached_tokens;
    }
    const EngineStats stats = toy_recorder.executor.stats();
    RC_ASSERT(options.policies.capacity == CapacityPolicy::fill || stats.preemptions == 0);
    preemptions += stats.preemptions;
  }));
  EXPECT_GT(std::min({preemptions, cached_tokens, cancelled}), 50);
}

TEST_P(ExecutorAtDepth, ChunksAPromptAndComputesNoRowPastTheLimit) {
  start();
  run_checked(job_of(counting(0, 40), 3));
  recorder->executor.stop();
  EXPECT_THAT(rows, ElementsAre(16, 16, 8, 1, 1));
}

TEST_P(ExecutorAtDepth, RunsAheadOfTheHostOnlyAtDepthTwo) {
  int unseen_tokens = 0;
  on_step = [&](const Step& step) { unseen_tokens += step.tokens()[0] == kNewestToken; };
  start();
  run_checked(job_of({1}, 10));
  EXPECT_EQ(unseen_tokens, GetParam() == 2 ? 9 : 0);
}

TEST_P(ExecutorAtDepth, FillsEveryStepWhilePromptsWaitAndPutsDecodingFirst) {
  std::vector<int> full_while_waiting;
  on_step = [&](const Step& step) {
    if (recorder->executor.stats().waiting > 0) full_while_waiting.push_back(step.rows);
    const std::span spans(step.spans(), step.span_count);
    EXPECT_TRUE(
        std::ranges::is_partitioned(spans, [](const Span& span) { return span.position >= span.prompt_length; }));
  };
  start({.limits = {.rows = 64, .outputs = 64, .spans = 64, .pages = 4096}, .pages = 4096});
  run_all_checked(distinct_jobs(200, 23, 9));
  EXPECT_GT(full_while_waiting.size(), 80);
  EXPECT_THAT(full_while_waiting, Each(64));
}

TEST_P(ExecutorAtDepth, SlicesPromptScoresByTheOutputsLimit) {
  start();
  Job job = job_of(counting(0, 21), 0);
  job.scores_prompt = job.reports_logits = true;
  run_checked(std::move(job));
  EXPECT_THAT(rows, ElementsAre(8, 8, 4));
}

TEST_P(ExecutorAtDepth, ReusesPromptsAndAnswersButAlwaysComputesAToken) {
  start();
  std::vector<Token> chat = counting(0, 16);
  const Record& first = run_checked(job_of(chat, 9));
  EXPECT_EQ(first.cached_tokens, 0);
  EXPECT_EQ(run_checked(job_of(chat, 2)).cached_tokens, 12);

  chat.insert(chat.end(), first.tokens.begin(), first.tokens.end());
  EXPECT_EQ(run_checked(job_of(chat, 2)).cached_tokens, 24);

  Job scoring = job_of(chat, 2), salted = job_of(chat, 2);
  scoring.scores_prompt = true;
  salted.salt = "another tenant";
  EXPECT_EQ(run_checked(std::move(scoring)).cached_tokens, 0);
  EXPECT_EQ(run_checked(std::move(salted)).cached_tokens, 0);
}

TEST_P(ExecutorAtDepth, ComputesASharedPrefixOnce) {
  start({.limits = {.rows = 18, .outputs = 8, .spans = 8, .pages = 64}});
  std::vector<Job> jobs;
  for (int i = 0; i < 3; ++i) jobs.push_back(job_of(counting(0, 9), 4, i));
  run_all_checked(std::move(jobs));
  EXPECT_EQ(recorder->wait(1).cached_tokens, 8);
  EXPECT_EQ(recorder->wait(2).cached_tokens, 8);
}

TEST_P(ExecutorAtDepth, PreemptsWithoutThrashing) {
  start({.limits = {.rows = 64, .outputs = 32, .spans = 32, .pages = 4096}, .pages = 256});
  constexpr int kJobs = 64, kPrompt = 50, kOutput = 200;
  static constexpr Token kNeverChosen[] = {toy::kVocabulary};
  std::vector<Job> jobs = distinct_jobs(kJobs, kPrompt, kOutput);
  for (Job& job : jobs) job.end_tokens = kNeverChosen;
  run_all_checked(std::move(jobs));
  EXPECT_GT(recorder->executor.stats().preemptions, 0);
  EXPECT_LT(std::reduce(rows.begin(), rows.end()), 1.3 * kJobs * (kPrompt + kOutput));
  for (RequestId id = 0; id < kJobs; ++id) EXPECT_EQ(recorder->wait(id).cached_tokens, 0);
}

TEST_P(ExecutorAtDepth, RefusesAJobThatCanNeverFit) {
  start();
  expect_error([&] { recorder->submit(job_of(counting(0, 400), 1)); }, ErrorCode::context_overflow, {"401", "256"});
  run_checked(job_of(counting(0, 5), 251));
}

TEST_P(ExecutorAtDepth, RefusesJobsOnlyWhileTheQueueIsFull) {
  start();
  expect_error([&] { recorder->submit_together(distinct_jobs(301, 2, 2)); }, ErrorCode::overloaded, {"300"});
  EXPECT_EQ(recorder->wait(299).reason, FinishReason::length);
  run_checked(job_of({1}, 1));
}

TEST_P(ExecutorAtDepth, GivesAPriorityThePlaceOfTheLastInAFullQueue) {
  on_step = [&](const Step&) {
    if (rows.size() != 1) return;
    while (recorder->executor.stats().waiting < 300) recorder->submit(job_of({1}, 1));
    Job urgent = job_of({2}, 1);
    urgent.priority = 1;
    EXPECT_EQ(recorder->submit(std::move(urgent)), 301);
  };
  start({.limits = {.rows = 1, .outputs = 1, .spans = 1, .pages = 64}});
  recorder->submit_together(distinct_jobs(2, 1, 50));
  EXPECT_EQ(recorder->wait(301).reason, FinishReason::length);
  EXPECT_EQ(recorder->wait(300).error.value().code(), ErrorCode::overloaded);
  EXPECT_EQ(recorder->wait(299).reason, FinishReason::length);
  EXPECT_EQ(recorder->wait(0).stats.preemptions, 1);
}

TEST_P(ExecutorAtDepth, ServesAContextOf128KTokens) {
  constexpr int kContext = 1 << 17;
  start({.limits = {.rows = 8192, .outputs = 8, .spans = 8, .pages = 2048},
         .pages = 2048,
         .page_size = 64,
         .window = 100,
         .window_pages = 131});
  const std::vector<Token> prompt = counting(toy::kPoison + 1, kContext - 3);
  run_checked(job_of(prompt, 3));
  EXPECT_EQ(run_checked(job_of(prompt, 3)).cached_tokens, kContext - 64);
}

TEST_P(ExecutorAtDepth, BringsPrefixesAndPreemptedJobsBackFromTheHost) {
  constexpr std::int64_t kHostBytes = 40'000;
  toy::Model toy({.pages = 64, .window = 9, .window_pages = 32});
  Recorder& host = recorder.emplace(toy.runner(), ExecutorOptions{.depth = GetParam(), .host_cache_bytes = kHostBytes});
  run_checked(job_of({1}, 1));
  EXPECT_EQ(host.executor.stats().host_cache_bytes, 0) << "nothing is about to be evicted";
  // The memory comes from another thread.
  for (int i = 0; host.executor.stats().host_cache_bytes < kHostBytes - 200; ++i)
    run_checked(job_of(counting(10'000 + i, 250), 1));

  for (int round = 0; round < 2; ++round) {
    for (const int first : {2000, 3000, 4000}) {
      const Record& record = run_checked(job_of(counting(first, 241), 3));
      EXPECT_EQ(record.cached_tokens, round * 240);
      EXPECT_EQ(record.stats.restored_tokens, round * 240);
    }
  }

  const EngineStats before = host.executor.stats();
  toy.on_step = [&, is_sent = false](const Step& step) mutable {
    if (step.spans()[0].position < 200 || std::exchange(is_sent, true)) return;
    Job urgent = job_of(counting(6000, 250), 1);
    urgent.priority = 1;
    host.submit(std::move(urgent));
  };
  const Record& preempted = run_checked(job_of(counting(5000, 10), 240));
  EXPECT_EQ(preempted.stats.preemptions, 1);
  EXPECT_GE(preempted.stats.restored_tokens, 196);
  EXPECT_LT(host.executor.stats().rows - before.rows, 249 + 250 + 8);
  EXPECT_LE(host.executor.stats().host_cache_bytes, kHostBytes);
  recorder.reset();
}

TEST_P(ExecutorAtDepth, AccountsForEveryStepAndToken) {
  start();
  run_checked(job_of(counting(0, 40), 3));
  const Record& record = run_checked(job_of(counting(0, 42), 2));
  EXPECT_GT(record.stats.first_token_seconds, record.stats.queue_seconds);
  EXPECT_GT(record.stats.queue_seconds, 0);
  const EngineStats stats = recorder->executor.stats();
  EXPECT_THAT((std::vector{stats.progress, stats.rows, stats.prompt_tokens, stats.cached_tokens, stats.output_tokens,
                           stats.kv_tokens_cached}),
              ElementsAre(7, 45, 82, 40, 5, 40));
  std::vector<int> prompt_rows;
  for (const StepStats& step : recorder->executor.recent_steps()) prompt_rows.push_back(step.prompt_rows);
  EXPECT_THAT(prompt_rows, ElementsAre(16, 16, 8, 0, 0, 2, 0));
}

TEST_P(ExecutorAtDepth, RefusesJobsOnlyWhileTheirPromptsFillTheQueue) {
  start({}, /*max_prompt_tokens=*/100);
  expect_error([&] { recorder->submit_together(distinct_jobs(3, 50, 2)); }, ErrorCode::overloaded, {"100"});
  EXPECT_EQ(recorder->wait(1).reason, FinishReason::length);
  for (int i = 0; i < 3; ++i) run_checked(job_of(counting(i, 60), 1));
}

TEST_P(ExecutorAtDepth, ReadsOnlyTheLogitsThatAreAskedFor) {
  start({.most_logit_bytes = 4 * sizeof(float)});
  std::vector<Job> jobs = distinct_jobs(8, 2, 5);
  for (const int i : {1, 4, 5, 7}) jobs[i].reports_logits = true;
  run_all_checked(std::move(jobs));
}

TEST_P(ExecutorAtDepth, FailsOnlyTheJobWhoseLogitsTheHostCannotHold) {
  start({.most_logit_bytes = 0});
  std::vector<Job> jobs = distinct_jobs(2, 2, 5);
  jobs[0].reports_logits = true;
  const Record expected = expected_of(jobs[1]);
  recorder->submit_together(std::move(jobs));
  ASSERT_EQ(recorder->wait(0).reason, FinishReason::error);
  EXPECT_EQ(recorder->wait(0).error->code(), ErrorCode::out_of_memory);
  EXPECT_TRUE(agrees(recorder->wait(1), expected));
  EXPECT_TRUE(is_at_rest(*recorder));
}

TEST_P(ExecutorAtDepth, CancelsInAnyStateWithinTwoSteps) {
  on_step = [&](const Step&) {
    if (rows.size() != 3) return;
    for (const RequestId id : {0, 1, 2, 99}) recorder->executor.cancel(id);
  };
  start();
  std::vector<Job> jobs;
  jobs.push_back(job_of({1}, 50));
  jobs.push_back(job_of(counting(100, 120), 5));
  jobs.push_back(job_of({2}, 5));
  recorder->submit_together(std::move(jobs));
  for (const RequestId id : {0, 1, 2}) EXPECT_EQ(recorder->wait(id).reason, FinishReason::cancelled);
  EXPECT_EQ(recorder->wait(0).tokens.size(), 3);
  EXPECT_TRUE(is_at_rest(*recorder));
  EXPECT_EQ(recorder->executor.stats().steps, 2 + GetParam());
  EXPECT_GE(run_checked(job_of(counting(100, 120), 5)).cached_tokens, 44);
}

TEST_P(ExecutorAtDepth, FailsOnlyTheJobWhoseLogitsAreNotFinite) {
  start();
  std::vector<Token> poisoned = counting(0, 60);
  poisoned[10] = toy::kPoison;
  const Record& record = recorder->run(job_of(poisoned, 5));
  ASSERT_EQ(record.reason, FinishReason::error);
  EXPECT_EQ(record.error->code(), ErrorCode::numeric);
  EXPECT_TRUE(record.tokens.empty());
  EXPECT_TRUE(is_at_rest(*recorder));
  const std::int64_t steps = recorder->executor.stats().steps;
  EXPECT_EQ(run_checked(job_of(counting(0, 10), 5)).cached_tokens, 0);
  EXPECT_EQ(recorder->executor.stats().steps - steps, 5) << "no try on the spoiled pages";
}

TEST_P(ExecutorAtDepth, RecomputesSpoiledPagesThatItBorrowed) {
  on_step = [&](const Step&) {
    if (rows.size() == 1) recorder->executor.cancel(0);
  };
  start();
  std::vector<Token> poisoned = counting(0, 100);
  poisoned[10] = toy::kPoison;
  ASSERT_EQ(recorder->run(job_of(poisoned, 5)).reason, FinishReason::cancelled);
  EXPECT_EQ(run_checked(job_of(counting(0, 10), 5)).cached_tokens, 0);
  EXPECT_EQ(run_checked(job_of(counting(0, 10), 5)).cached_tokens, 8);
  EXPECT_EQ(recorder->run(job_of(poisoned, 5)).reason, FinishReason::error);
}

TEST_P(ExecutorAtDepth, FailsEveryJobWhenTheDeviceFails) {
  on_step = [&](const Step&) {
    if (rows.size() >= 3) fail(ErrorCode::device, "the card fell off the bus");
  };
  start();
  recorder->submit_together(distinct_jobs(20, 3, 20));
  for (RequestId id = 0; id < 20; ++id) {
    ASSERT_EQ(recorder->wait(id).reason, FinishReason::error);
    EXPECT_EQ(recorder->wait(id).error->code(), ErrorCode::device);
  }
  EXPECT_TRUE(recorder->executor.stats().failed);
  EXPECT_TRUE(is_at_rest(*recorder));
  expect_error([&] { recorder->submit(job_of({1}, 1)); }, ErrorCode::device, {"fell off"});
}

TEST_P(ExecutorAtDepth, LendsItsRunnerOnlyWhenIdleAndCancelsJobsWhenItStops) {
  constexpr int kEndless = 1 << 22;
  start({.limits = {.rows = 1, .outputs = 1, .spans = 1, .pages = 1024},
         .pages = 1024,
         .page_size = 4096,
         .computes = false});
  recorder->submit_together(distinct_jobs(3, 1, kEndless - 1));
  expect_error([&] { recorder->executor.borrow_runner([](Runner&) {}); }, ErrorCode::invalid_argument, {"idle", "3"});
  recorder->executor.stop();
  for (const RequestId id : {0, 1, 2}) EXPECT_EQ(recorder->wait(id).reason, FinishReason::cancelled);
  expect_error([&] { recorder->submit(job_of({1}, 1)); }, ErrorCode::overloaded, {"shutting down"});
}

}  // namespace
}  // namespace bolide
