// With `deterministic`, one request's logits have the same bits on any device, however it comes to be computed.
#include <gtest/gtest.h>

#include "engine/load.h"
#include "engine/tiny_model.h"
#include "executor/recorder.h"

namespace bolide {
namespace {

// The context passes the first place where a GPU cuts it.
constexpr int kSubjectPrompt = 980, kSubjectOutputs = 130;
// With an end token, the scheduler cannot know when a job ends.
constexpr Token kUnreachableEnd[] = {kVocabulary};

Job sampled_job(int length, int max_tokens, unsigned seed) {
  return {.prompt = random_tokens(length, seed),
          .max_tokens = max_tokens,
          .choice = {.alternatives = 0, .temperature = 0.9f, .top_p = 0.95f, .seed = seed},
          .end_tokens = kUnreachableEnd,
          .reports_logits = seed == 0};
}

Job subject() { return sampled_job(kSubjectPrompt, kSubjectOutputs, 0); }

struct Precision {
  const char* weights;
  const char* cache;
};

class SameBits : public testing::TestWithParam<Precision> {
 protected:
  LoadedModel load_with(EngineOptions options) const {
    options.quantize = GetParam().weights;
    options.kv_cache_dtype = GetParam().cache;
    options.deterministic = true;
    return load(model_.options(options));
  }

 private:
  TinyModel model_{R"("hidden_size": 256, "intermediate_size": 384, "max_position_embeddings": 2048)"};
};

INSTANTIATE_TEST_SUITE_P(, SameBits,
                         testing::Values(Precision{"none", "model"}, Precision{"none", "fp8"}, Precision{"fp8", "fp8"}),
                         [](const auto& info) { return std::string(info.param.weights) + "_" + info.param.cache; });

TEST_P(SameBits, AloneInCrowdsInChunksAfterAHitAndAfterPreemption) {
  const LoadedModel roomy = load_with({.kv_cache_tokens = 16384, .max_step_tokens = 2048, .max_sequences = 256});
  const Record alone = Recorder(*roomy.runner, {}).run(subject());
  ASSERT_EQ(alone.logits.size(), kSubjectOutputs);
  const auto expect_same = [&](const Record& found, const std::string& how) {
    // Comparing floats, not bytes, also rules out NaN.
    EXPECT_TRUE(found.logits == alone.logits) << how;
    EXPECT_EQ(found.tokens, alone.tokens) << how;
    EXPECT_EQ(found.logprobs, alone.logprobs) << how;
  };

  for (const int others : {7, 45, 200}) {
    Recorder recorder(*roomy.runner, {.depth = 2});
    std::vector<Job> jobs;
    for (int i = 1; i <= others; ++i) jobs.push_back(sampled_job(1 + i * 7 % 23, 2 + i % 17, i));
    jobs.insert(jobs.begin() + others / 2, subject());
    recorder.submit_together(std::move(jobs));
    expect_same(recorder.wait(others / 2), "among " + std::to_string(others));
  }

  for (const int rows : {5, 101}) {
    const LoadedModel chunking = load_with({.kv_cache_tokens = 2048, .max_step_tokens = rows});
    Recorder recorder(*chunking.runner, {});
    expect_same(recorder.run(subject()), "in chunks of " + std::to_string(rows));
    const Record& warm = recorder.run(subject());
    EXPECT_GT(warm.cached_tokens, 900);
    expect_same(warm, "after a prefix hit");
  }

  const LoadedModel tight = load_with({.kv_cache_tokens = 1344});
  Recorder recorder(*tight.runner, {.share_prefixes = false});
  std::vector<Job> jobs;
  jobs.push_back(sampled_job(100, 400, 1));
  jobs.push_back(subject());
  recorder.submit_together(std::move(jobs));
  EXPECT_GT(recorder.wait(1).stats.preemptions, 0);
  expect_same(recorder.wait(1), "after preemption");
}

}  // namespace
}  // namespace bolide
