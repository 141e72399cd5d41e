// The policies, in simulated time.
#include "executor/scheduler.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <map>
#include <numeric>
#include <random>

namespace bolide {
namespace {

constexpr int kPageSize = 64, kTile = 256;
constexpr Token kNeverChosen[] = {1};
// About a large model on a large card, and what the scheduler is told of it.
constexpr Work kTrue{.steps = 2e-3, .rows = 13e-6, .keys_read = 22e-9, .keys_scored = 0.6e-9};
constexpr Work kIdeal{.steps = 3e-3, .rows = 6e-6, .keys_read = 20e-9, .keys_scored = 0.2e-9};

double seconds_of(const Work& work, const Work& rates = kTrue) {
  return work.steps * rates.steps + work.rows * rates.rows + work.keys_read * rates.keys_read +
         work.keys_scored * rates.keys_scored;
}

struct Machine {
  std::vector<StoreOptions::Group> groups = {{16'000}};
  int spans = 2048;
  CapacityPolicy capacity = CapacityPolicy::fill;
  double slowdown = 1;
  int wave_rows = 1;  // Scoring keys takes as long as for a multiple of this many rows.
};

class Simulation {
 public:
  explicit Simulation(const Machine& machine = {})
      : scheduler({.rows = 8192, .outputs = machine.spans, .spans = machine.spans, .pages = 1 << 18},
                  {.groups = machine.groups, .page_size = kPageSize},
                  {.capacity = machine.capacity, .budget = {0.075, kTile, kTile}, .cost = {kIdeal}}),
        machine_(machine),
        zeros_(machine.spans) {}

  // Prompts share nothing, unless they are given one `text`.
  RequestId add(int prompt_length, int max_tokens, Job job = {}, std::optional<Token> text = {}) {
    const RequestId id = job.id = next_id_++;
    job.prompt.assign(prompt_length, text.value_or(1000 + id));
    job.max_tokens = max_tokens;
    job.arrival = now;
    job.recipient = std::make_unique<Tag>(id);
    scheduler.add(std::move(job));
    return id;
  }

  void step() {
    if (scheduler.schedule(plan_, claims_)) {
      Work work = claims_.work;
      const int rows = std::max(claims_.stats.prompt_rows, 1);
      work.keys_scored *= static_cast<double>(round_up(rows, machine_.wave_rows)) / rows;
      claims_.stats.seconds = machine_.slowdown * seconds_of(work);
      scheduler.set_time(now += claims_.stats.seconds);
      scheduler.commit(claims_, {.chosen = zeros_});
      steps.push_back(claims_.stats);
    }
    for (Ending& ending : std::exchange(scheduler.report(), {}).endings) {
      const RequestId id = static_cast<Tag&>(*ending.recipient).id;
      ended[id] = std::move(ending);
    }
  }
  void run(int count) {
    for (int i = 0; i < count; ++i) step();
  }
  const Ending& finish(RequestId id) {
    while (!ended.contains(id)) step();
    return ended[id];
  }
  EngineStats finish_all() {
    while (!scheduler.is_idle()) step();
    return scheduler.stats();
  }

  Scheduler scheduler;
  double now = 0;
  std::vector<StepStats> steps;
  std::map<RequestId, Ending> ended;

 private:
  struct Tag final : Recipient {
    explicit Tag(RequestId own) : id(own) {}
    RequestId id;
  };

  Machine machine_;
  std::vector<Chosen> zeros_;
  StepPlan plan_;
  Claims claims_;
  RequestId next_id_ = 0;
};

TEST(CostModel, LearnsRatesFarFromItsFirstGuessAndShrugsOffAStall) {
  for (const double slowdown : {0.1, 1.0, 30.0}) {
    CostModel model({kIdeal});
    std::mt19937 random;
    const auto any_step = [&] {
      Work work{.steps = 1, .keys_read = static_cast<double>(random() % 1'000'000)};
      return work += model.span(static_cast<int>(random() % 50'000), static_cast<int>(random() % 2000));
    };
    for (int i = 0; i < 100; ++i) {
      const Work work = any_step();
      model.learn(work, slowdown * seconds_of(work) * (i == 80 ? 100 : 1));
    }
    for (int i = 0; i < 20; ++i) {
      const Work work = any_step();
      EXPECT_NEAR(model.seconds(work) / seconds_of(work) / slowdown, 1, 0.15) << slowdown;
    }
  }
}

TEST(StepBudget, KeepsStreamsSteadyBesideTheLongestPrompt) {
  Simulation simulation;
  simulation.add(100, 10'000);
  simulation.run(2);
  simulation.finish(simulation.add(131'071, 1));
  for (const StepStats& step : std::span(simulation.steps).subspan(4, simulation.steps.size() - 5)) {
    EXPECT_THAT(step.seconds, testing::AllOf(testing::Gt(0.035), testing::Lt(0.085))) << step.index;
    EXPECT_EQ(step.rows % kTile, 0);
  }
}

TEST(StepBudget, SeldomRunsOverWhereTimeRisesInStairs) {
  Simulation simulation({.wave_rows = 3 * kTile});
  simulation.add(100, 10'000);
  for (int i = 0; i < 5; ++i) simulation.finish(simulation.add(100'000, 1));
  const auto late = std::ranges::count_if(simulation.steps, [](const StepStats& step) { return step.seconds > 0.09; });
  EXPECT_LT(100 * late, simulation.steps.size());
}

TEST(StepBudget, LeavesPromptsLargeChunksBesideThousandsOfStreams) {
  Simulation simulation;
  for (int i = 0; i < 2000; ++i) simulation.add(128, 100);
  simulation.run(70);
  simulation.add(20'000, 1);
  simulation.run(1);
  EXPECT_EQ(simulation.steps.back().sequences, 2001);
  EXPECT_GT(simulation.steps.back().prompt_rows, 2000);
}

TEST(StepBudget, StillServesPromptsOnADeviceThatCannotMeetIt) {
  Simulation simulation({.slowdown = 200});
  simulation.add(100, 10'000);
  simulation.run(30);
  simulation.finish(simulation.add(10 * kTile, 1));
  EXPECT_LE(simulation.steps.size(), 40);
}

TEST(Order, LetsAShortPromptPassALongOneThatHasBegun) {
  Simulation simulation;
  const RequestId long_one = simulation.add(100'000, 1);
  simulation.run(2);
  EXPECT_LT(simulation.finish(simulation.add(500, 1)).stats.first_token_seconds, 0.35);
  EXPECT_FALSE(simulation.ended.contains(long_one));
}

TEST(Order, ServesALongPromptAmidEndlessShortOnes) {
  Simulation simulation;
  const RequestId long_one = simulation.add(20'000, 1);
  while (!simulation.ended.contains(long_one) && simulation.now < 60) {
    while (simulation.scheduler.stats().waiting < 10) simulation.add(1000, 1);
    simulation.step();
  }
  EXPECT_THAT(simulation.now, testing::AllOf(testing::Gt(1), testing::Lt(10)));
}

TEST(Order, LetsAPriorityOvertakeAFullQueueAndAFullPool) {
  for (const Machine& machine : {Machine{.groups = {{256}}}, Machine{.spans = 8}}) {
    Simulation simulation(machine);
    for (int i = 0; i < 500; ++i) simulation.add(1000, 1000);
    simulation.run(20);
    const Ending& urgent = simulation.finish(simulation.add(3000, 1, {.priority = 1}));
    EXPECT_EQ(simulation.steps.size(), 21);
    EXPECT_EQ(urgent.stats.queue_seconds, 0);
    EXPECT_THAT(simulation.scheduler.stats().preemptions, testing::AllOf(testing::Ge(1), testing::Le(3)));
    EXPECT_EQ(simulation.finish(7).stats.preemptions, 1) << "the last to begin";
  }
}

TEST(Order, PutsAPriorityFirstWithoutPreemptingIfItMustNeverEvict) {
  Simulation simulation({.groups = {{64}}, .capacity = CapacityPolicy::never_evict});
  for (int i = 0; i < 50; ++i) simulation.add(1000, 1000);
  simulation.run(20);
  simulation.finish(simulation.add(3000, 1, {.priority = 1}));
  EXPECT_EQ(simulation.ended.size(), 3);
  EXPECT_EQ(simulation.scheduler.stats().preemptions, 0);
}

TEST(Deadlines, OrderTheQueueAndEndJobsInAnyState) {
  Simulation simulation({.spans = 1});
  const RequestId running = simulation.add(10, 10'000, {.time_limit = 1});
  simulation.step();
  const RequestId patient = simulation.add(10, 100), later = simulation.add(10, 100, {.time_limit = 20});
  const RequestId sooner = simulation.add(10, 100, {.time_limit = 10});
  const RequestId queued = simulation.add(10, 100, {.time_limit = 0.5});
  EXPECT_EQ(simulation.finish(queued).reason, FinishReason::timed_out);
  EXPECT_NEAR(simulation.ended[queued].stats.queue_seconds, 0.5, 0.005);
  EXPECT_EQ(simulation.finish(running).reason, FinishReason::timed_out);
  EXPECT_NEAR(simulation.now, 1, 0.005);
  EXPECT_EQ(simulation.finish_all().timeouts, 2);
  EXPECT_LT(simulation.ended[sooner].stats.queue_seconds, simulation.ended[later].stats.queue_seconds);
  EXPECT_LT(simulation.ended[later].stats.queue_seconds, simulation.ended[patient].stats.queue_seconds);
}

TEST(SharedPrefix, IsComputedOnceWhileOthersGoOn) {
  Simulation simulation;
  for (int i = 0; i < 20; ++i) simulation.add(30'001, 1, {}, /*text=*/7);
  const RequestId other = simulation.add(100, 1, {.priority = -1});
  simulation.finish(other);
  EXPECT_EQ(simulation.finish_all().rows, 30'001 + 19 * (30'001 % kPageSize) + 100);
}

TEST(Capacity, FillsThePoolWithoutRecomputingWhenJobsRunToTheirLimits) {
  for (const bool has_end_tokens : {false, true}) {
    Simulation simulation({.groups = {{1024}}});
    const auto add = [&](int count, int length) {
      for (int i = 0; i < count; ++i)
        simulation.add(length, length, {.end_tokens = std::span(kNeverChosen, has_end_tokens)});
    };
    add(200, 16);
    const EngineStats before = simulation.finish_all();
    add(64, 1000);
    const EngineStats after = simulation.finish_all();
    EXPECT_EQ(after.preemptions, 0);
    EXPECT_EQ(after.rows - before.rows, 64 * 1999);
    EXPECT_LT(after.steps - before.steps, 2050);
  }
}

TEST(Capacity, LearnsThatJobsEndLongBeforeTheirLimitsUnlessItMustNeverEvict) {
  for (const CapacityPolicy policy : {CapacityPolicy::fill, CapacityPolicy::never_evict}) {
    Simulation simulation({.groups = {{1024}}, .capacity = policy});
    static constexpr Token kAlwaysChosen[] = {0};
    for (int i = 0; i < 300; ++i) simulation.add(10, 30'000, {.end_tokens = kAlwaysChosen});
    simulation.finish_all();
    for (int i = 0; i < 500; ++i) simulation.add(10, 30'000, {.end_tokens = kAlwaysChosen});
    simulation.step();
    EXPECT_EQ(simulation.steps.back().sequences, policy == CapacityPolicy::fill ? 500 : 2);
  }
}

TEST(Capacity, RunsMoreSequencesThanThePoolCouldHoldWithoutAWindow) {
  Simulation simulation({.groups = {{.pages = 128, .window = 128}}});
  for (int i = 0; i < 32; ++i) simulation.add(2000, 2000);
  const EngineStats stats = simulation.finish_all();
  EXPECT_EQ(std::ranges::max(simulation.steps, {}, &StepStats::sequences).sequences, 32);
  EXPECT_EQ(stats.rows, 32 * 3999);
}

TEST(Capacity, ARollingWindowFinishesInTheSmallestPoolThatTakesIt) {
  for (const Rolling rolling : {Rolling{128, 0}, {132, 4}, {192, 64}, {193, 65}, {330, 200}}) {
    Simulation simulation({.groups = {{divide_up(rolling.most_cached(), kPageSize)}}});
    for (int i = 0; i < 2; ++i) simulation.add(500, 300, {.rolling = rolling}, /*text=*/7);
    simulation.run(1000);
    EXPECT_EQ(simulation.ended.size(), 2) << rolling.sinks;
    EXPECT_EQ(simulation.scheduler.stats().preemptions, 0) << rolling.sinks;
  }
}

TEST(Capacity, FinishesEveryJobWhenTheLongestPromptsMeetAFullPool) {
  for (const CapacityPolicy policy : {CapacityPolicy::fill, CapacityPolicy::never_evict}) {
    Simulation simulation({.groups = {{2048}, {.pages = 40, .window = 256}}, .capacity = policy});
    ASSERT_EQ(simulation.scheduler.longest_sequence(), 131'072);
    std::mt19937 random;
    for (int i = 0; i < 60; ++i) {
      simulation.add(i % 6 == 5 ? 131'000 : 1 + static_cast<int>(random() % 40'000), 72,
                     {.end_tokens = kNeverChosen, .priority = static_cast<int>(random() % 3)});
      simulation.run(3);
    }
    EXPECT_EQ(simulation.finish_all().kv_tokens_in_use, 0);
    EXPECT_EQ(
        std::ranges::count_if(simulation.ended, [](auto& job) { return job.second.reason == FinishReason::length; }),
        60);
  }
}

}  // namespace
}  // namespace bolide
