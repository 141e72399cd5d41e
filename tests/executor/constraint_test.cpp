// Masks in the step loop, at both depths.
#include <gmock/gmock.h>

#include <atomic>
#include <chrono>
#include <future>
#include <thread>

#include "core/error.h"
#include "executor/recorder.h"
#include "executor/toy_model.h"

namespace bolide {
namespace {

// Depends on every accepted token, so one that is missed or doubled shows.
std::uint32_t mask_after(std::uint32_t sum) { return 0x01010101U << sum % 8; }

struct Summing final : Constraint {
  std::size_t mask_words() const override { return 1; }
  bool is_ready() const override { return !gate || *gate; }
  void accept(Token token) override { sum += token + 1; }
  void fill(std::span<std::uint32_t> mask) override {
    if (on_fill) on_fill(fills++);
    mask[0] = mask_after(sum);
  }
  std::unique_ptr<Constraint> clone() const override { return std::make_unique<Summing>(*this); }

  std::uint32_t sum = 0;
  int fills = 0;
  std::function<void(int)> on_fill;
  const std::atomic<bool>* gate = nullptr;
};

Job constrained_job(int seed, const Summing* constraint, int max_tokens = 30) {
  Job job{.prompt = std::vector<Token>(3 + seed, seed), .max_tokens = max_tokens};
  job.choice.seed = seed;
  if (constraint) job.constraint = constraint->clone();
  return job;
}

std::vector<Token> constrained_output(const Job& job) {
  std::vector<Token> tokens = job.prompt;
  std::uint32_t sum = 0;
  for (int i = 0; i < job.max_tokens; ++i) {
    const Token token = toy::token_after(tokens, job.choice.seed);
    sum += tokens.emplace_back(job.constraint ? toy::nearest_allowed(token, mask_after(sum)) : token) + 1;
  }
  return {tokens.begin() + std::ssize(job.prompt), tokens.end()};
}

class ConstraintsAtDepth : public testing::TestWithParam<int> {
 protected:
  RequestId submit(Job job) {
    expected.push_back(constrained_output(job));
    return recorder.submit(std::move(job));
  }
  void expect_right(RequestId id) { EXPECT_EQ(recorder.wait(id).tokens, expected[id]) << "job " << id; }

  toy::Model model{{.pages = 24}};
  std::vector<std::vector<Token>> expected;
  std::atomic<bool> gate = false;
  Recorder recorder{model.runner(), {.depth = GetParam()}};
};

TEST_P(ConstraintsAtDepth, HoldThroughLateMasksAndPreemption) {
  Summing quick, slow;
  slow.on_fill = [](int count) { std::this_thread::sleep_for(std::chrono::milliseconds(count % 7 == 3 ? 12 : 0)); };
  model.on_step = [](const Step&) { std::this_thread::sleep_for(std::chrono::microseconds(500)); };
  const Summing* const kinds[] = {&quick, &slow, nullptr};
  std::vector<RequestId> ids;
  // Each arrives when the one before it has begun, and outranks it.
  for (int seed = 0; seed < 12; ++seed) {
    Job job = constrained_job(seed, kinds[seed % 3], 40);
    job.priority = seed;
    const std::int64_t steps = recorder.executor.stats().steps;
    ids.push_back(submit(std::move(job)));
    while (recorder.executor.stats().steps < steps + 10) std::this_thread::yield();
  }
  for (const RequestId id : ids) expect_right(id);
  EXPECT_GT(recorder.executor.stats().preemptions, 0);
  EXPECT_EQ(recorder.executor.stats().kv_tokens_in_use, 0);
}

TEST_P(ConstraintsAtDepth, ThatAreStuckHoldUpNobodyElse) {
  std::promise<void> release, reached;
  Summing quick, stuck, compiling;
  stuck.on_fill = [&](int count) {
    if (count != 2) return;
    reached.set_value();
    release.get_future().wait();
  };
  compiling.gate = &gate;
  const RequestId first = submit(constrained_job(1, &stuck, 8)), second = submit(constrained_job(2, &compiling, 8));
  const RequestId cancelled = submit(constrained_job(3, &compiling, 8));
  reached.get_future().wait();
  expect_right(submit(constrained_job(4, &quick, 20)));
  expect_right(submit(constrained_job(5, nullptr, 20)));
  recorder.executor.cancel(cancelled);
  EXPECT_EQ(recorder.wait(cancelled).reason, FinishReason::cancelled);
  EXPECT_LT(recorder.executor.stats().rows, 100) << "rows were computed again and again for the stuck ones";
  release.set_value();
  gate = true;
  expect_right(first);
  expect_right(second);
}

TEST_P(ConstraintsAtDepth, ThatThrowFailAlone) {
  Summing sound, broken;
  broken.on_fill = [](int count) {
    if (count == 3) fail(ErrorCode::invalid_argument, "a dead end");
  };
  const RequestId bad = submit(constrained_job(1, &broken)), good = submit(constrained_job(2, &sound));
  const Record& record = recorder.wait(bad);
  ASSERT_TRUE(record.error);
  EXPECT_STREQ(record.error->what(), "a dead end");
  EXPECT_THAT(record.tokens, testing::ElementsAreArray(expected[bad].data(), 3));
  expect_right(good);
}

INSTANTIATE_TEST_SUITE_P(Depths, ConstraintsAtDepth, testing::Values(1, 2));

}  // namespace
}  // namespace bolide
