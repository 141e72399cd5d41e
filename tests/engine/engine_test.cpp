// An engine's life: sizing, inspection, threads, cancellation and shutdown.
#include <gmock/gmock.h>

#include <atomic>
#include <future>
#include <stdexcept>
#include <thread>

#include "backends/cpu/cpu_backend.h"
#include "engine/sizing.h"
#include "engine/tiny_model.h"
#include "executor/expect_error.h"

namespace bolide {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

constexpr const char* kLongContext = R"("max_position_embeddings": 32768)";
constexpr int kEndless = 30'000;
constexpr const char* kLlama8b = R"("hidden_size": 4096, "intermediate_size": 14336, "num_hidden_layers": 32,
  "num_attention_heads": 32, "num_key_value_heads": 8, "vocab_size": 128256, "max_position_embeddings": 131072)";

TEST(Callbacks, ThatThrowCancelOnlyTheirRequest) {
  const TinyModel model(kLongContext);
  Engine engine(model.options());
  std::promise<FinishReason> reason;
  int calls = 0;
  engine.submit(seeded("a", kEndless), [&](Output&& output) {
    ++calls;
    if (output.finish) reason.set_value(*output.finish);
    throw std::runtime_error("the client has gone");
  });
  EXPECT_EQ(engine.generate(seeded("b", 50)).tokens.size(), 50);
  EXPECT_EQ(reason.get_future().get(), FinishReason::cancelled);
  EXPECT_EQ(calls, 2);
  EXPECT_TRUE(comes_to_rest(engine));
}

TEST(Callbacks, MaySubmitAndCancelButNotWait) {
  const TinyModel model(kLongContext);
  Engine engine(model.options());
  std::promise<FinishReason> reason;
  engine.submit(seeded("a", 1), [&](Output&& first) {
    if (!first.finish) return;
    expect_error([&] { engine.generate(seeded("b", 1)); }, ErrorCode::invalid_argument, {"callback"});
    engine.cancel(engine.submit(seeded("b", kEndless), [&](Output&& second) {
      if (second.finish) reason.set_value(*second.finish);
    }));
  });
  EXPECT_EQ(reason.get_future().get(), FinishReason::cancelled);
}

TEST(Generate, CancelsWhenItsObserverDeclinesOrThrows) {
  const TinyModel model(kLongContext);
  Engine engine(model.options());
  std::size_t seen = 0;
  const Output output = engine.generate(seeded("a", kEndless), [&](const Output& part) {
    seen += part.tokens.size();
    return seen < 5;
  });
  EXPECT_EQ(output.finish, FinishReason::cancelled);
  EXPECT_EQ(output.tokens.size(), seen);
  EXPECT_EQ(engine.stats().kv_tokens_in_use, 0);

  EXPECT_THROW(engine.generate(seeded("a", kEndless), [](const Output&) -> bool { throw std::range_error(""); }),
               std::range_error);
  EXPECT_TRUE(comes_to_rest(engine));
  EXPECT_LT(engine.stats().steps, kEndless);
}

TEST(Generate, CanBeInterruptedBeforeItsFirstToken) {
  const TinyModel model(kLongContext);
  Engine engine(model.options({.max_sequences = 1}));
  engine.submit(seeded("a", kEndless), [](Output&&) {});
  int asked = 0;
  const Output output = engine.generate(seeded("b", 1), {}, [&] { return ++asked == 2; });
  EXPECT_EQ(output.finish, FinishReason::cancelled);
  EXPECT_TRUE(output.tokens.empty());
}

TEST(Shutdown, GivesEveryOpenRequestOneLastOutput) {
  const TinyModel model(kLongContext);
  int cancelled = 0;
  {
    Engine engine(model.options({.max_sequences = 2}));
    for (int i = 0; i < 5; ++i) {
      engine.submit(seeded("a", kEndless), [&](Output&& output) {
        if (output.finish != FinishReason::cancelled) return;
        ++cancelled;
        expect_error([&] { engine.submit(seeded("a", 1), [](Output&&) {}); }, ErrorCode::overloaded, {"shutting down"});
      });
    }
  }
  EXPECT_EQ(cancelled, 5);
}

TEST(Threads, MaySubmitAndCancelAtOnce) {
  const TinyModel model;
  Engine engine(model.options({.kv_cache_tokens = 512, .max_step_tokens = 32, .max_sequences = 6}));
  std::atomic<int> endings = 0;
  const auto client = [&](unsigned seed) {
    for (int i = 0; i < 20; ++i) {
      const RequestId id = engine.submit(seeded(random_tokens(1 + 7 * i, seed % 2), 60),
                                         [&](Output&& output) { endings += output.finish.has_value(); });
      if (i % 3 > 0) {
        EXPECT_EQ(engine.generate(seeded("a", i)).usage.output_tokens, i);
      }
      if (i % 3 < 2) engine.cancel(id);
    }
  };
  {
    std::vector<std::jthread> clients;
    for (unsigned seed = 0; seed < 4; ++seed) clients.emplace_back(client, seed);
  }
  EXPECT_TRUE(comes_to_rest(engine));
  engine.generate(seeded("after all earlier callbacks", 1));
  EXPECT_EQ(endings, 80);
}

TEST(Options, WithBadValuesAreRefusedByName) {
  const TinyModel model;
  const auto refuse = [&](const EngineOptions& options, std::initializer_list<const char*> words) {
    expect_error([&] { Engine engine(options); }, ErrorCode::invalid_argument, words);
  };
  refuse({.device = "tpu"}, {"device", "tpu"});
  refuse({.threads = -1}, {"threads", "-1"});
  refuse(model.options({.dtype = "int4"}), {"dtype", "int4"});
  refuse(model.options({.max_sequences = 0}), {"max_sequences"});
  refuse(model.options({.max_context = 513}), {"513", "512"});
  refuse(model.options({.max_context = 512, .kv_cache_tokens = 256}), {"512", "256"});
}

TEST(Sizing, LowersTheContextToThePool) {
  const TinyModel model;
  Engine engine(model.options({.kv_cache_tokens = 256}));
  EXPECT_EQ(engine.model().max_context, 256);
  expect_error([&] { engine.generate(seeded(random_tokens(400, 1), 1)); }, ErrorCode::context_overflow, {"256", "400"});
  EXPECT_EQ(engine.generate(seeded(random_tokens(5, 1), 251)).tokens.size(), 251);
}

Layout layout_on(const TinyModel& tiny, const char* kind, double gigabytes, const EngineOptions& options = {}) {
  const auto bytes = static_cast<std::int64_t>(gigabytes * 1e9);
  return plan_layout(build_for(Checkpoint::random(tiny.options().model), cpu::target(), options), cpu::target(),
                     {.kind = kind, .name = "the card", .total_bytes = bytes, .free_bytes = bytes}, options);
}

TEST(Sizing, FillsAGpuButForAMargin) {
  const TinyModel model(kLlama8b);
  const Layout large = layout_on(model, "cuda", 84);
  const MemoryPlan& plan = large.memory;
  EXPECT_EQ(plan.max_step_tokens, 8192);
  EXPECT_EQ(plan.max_sequences, 2048);
  EXPECT_NEAR(plan.weight_bytes + plan.activation_bytes + plan.kv_cache_bytes, 82.1e9, 0.1e9);
  EXPECT_EQ(plan.kv_cache_bytes, plan.kv_cache_tokens * 128 * 1024);
  EXPECT_EQ(large.max_context, 131072);

  const Layout small = layout_on(model, "cuda", 24);
  EXPECT_EQ(small.memory.max_sequences, 256);
  EXPECT_EQ(small.max_context, small.memory.kv_cache_tokens);
  EXPECT_GE(small.program.limits.pages, small.pages.widest);
  EXPECT_EQ(layout_on(model, "cuda", 84, {.max_context = 1024, .max_sequences = 3}).memory.kv_cache_tokens, 3072);
}

TEST(Sizing, GivesTheCpuOneFullContextButKeepsLittleOfItResident) {
  const Layout layout = layout_on(TinyModel(kLlama8b), "cpu", 256);
  EXPECT_EQ(layout.memory.kv_cache_tokens, 131072);
  EXPECT_EQ(layout.program.cache_bytes({layout.resident_pages}), 256 << 20);
}

TEST(Sizing, RefusesWhatDoesNotFitWithTheNumbers) {
  const TinyModel model(kLlama8b);
  const auto refuse = [&](double gigabytes, const EngineOptions& options, std::initializer_list<const char*> words) {
    expect_error([&] { layout_on(model, "cuda", gigabytes, options); }, ErrorCode::out_of_memory, words);
  };
  refuse(12, {}, {"12.17 GB of weights", "the card has 12.00 GB free"});
  refuse(24, {.max_context = 131072}, {"17.18 GB of KV cache for 131072 tokens"});
  refuse(84, {.kv_cache_tokens = 1 << 20}, {"1048576 tokens"});

  const TinyModel huge(R"("hidden_size": 32768, "intermediate_size": 131072, "num_hidden_layers": 200,
                          "num_attention_heads": 256, "num_key_value_heads": 32)");
  expect_error([&] { Engine engine(huge.options()); }, ErrorCode::out_of_memory, {"GB of weights", "free"});
}

TEST(TextFiles, MayBeMissing) {
  const TinyModel model;
  model.remove("chat_template.jinja");
  expect_error([&] { Engine(model.options()).tokenize(Chat{}); }, ErrorCode::unsupported, {"chat template"});

  model.remove("tokenizer.json");
  Engine engine(model.options());
  EXPECT_FALSE(engine.model().has_tokenizer || engine.model().has_chat_template);
  expect_error([&] { engine.generate({.prompt = "Hi"}); }, ErrorCode::unsupported, {"tokenizer.json", "token ids"});
  const Output output = engine.generate({.prompt = std::vector<Token>{4, 25}, .max_tokens = 1, .echo = true});
  EXPECT_EQ(output.prompt_text, " 4 25");
  EXPECT_EQ(output.text, " " + std::to_string(output.tokens[0].id));
}

TEST(Inspect, AgreesWithTheEngine) {
  const TinyModel model;
  const EngineOptions options = model.options({.kv_cache_tokens = 256});
  const Inspection found = inspect(options);
  const Engine engine(options);
  EXPECT_THAT(found.problems, IsEmpty());
  EXPECT_EQ(found.devices.front().kind, "cpu");
  for (const ModelInfo& info : {found.model, engine.model()}) {
    EXPECT_EQ(info.architecture, "LlamaForCausalLM");
    EXPECT_EQ(info.dtype, "bfloat16");
    EXPECT_EQ(info.parameters, 2 * 320 * 128 + 2 * (6 * 128 * 128 + 2 * 128) + 128);
    EXPECT_EQ(info.max_context, 256);
    EXPECT_TRUE(info.has_tokenizer && info.has_chat_template);
  }
  EXPECT_EQ(found.plan.value().kv_cache_bytes, 256 * 2 * 2 * 64 * 2);
  EXPECT_EQ(found.plan.value().weight_bytes, engine.memory_plan().weight_bytes);
}

TEST(Inspect, ReportsEveryProblem) {
  const TinyModel model(R"("architectures": ["MysteryForCausalLM"], "model_type": "mystery")");
  model.write("tokenizer.json", "{");
  model.write("chat_template.jinja", "{% if %}");
  EngineOptions options = model.options();
  options.random_weights = false;
  const Inspection found = inspect(options);
  EXPECT_EQ(found.model.architecture, "MysteryForCausalLM");
  EXPECT_THAT(found.problems, ElementsAre(HasSubstr("safetensors"), HasSubstr("Mystery"), HasSubstr("tokenizer.json"),
                                          HasSubstr("template")));
  EXPECT_FALSE(found.plan);

  model.remove("config.json");
  expect_error([&] { inspect(options); }, ErrorCode::not_found, {"config.json"});
}

TEST(ProfileStep, TimesAMixAndForgetsTheCacheThatItOverwrote) {
  const TinyModel model;
  Engine engine(model.options({.kv_cache_tokens = 1024, .max_step_tokens = 64, .max_sequences = 8}));
  const Request request = seeded(random_tokens(100, 1), 10);
  const Output before = engine.generate(request);

  const StepProfile profile =
      engine.profile_step({.streams = 3, .stream_context = 70, .prompts = 2, .prompt_length = 20});
  EXPECT_GT(profile.seconds, 0);
  double flops = 0;
  for (const KernelProfile& kernel : profile.kernels) flops += kernel.name.starts_with("linear") ? kernel.flops : 0;
  EXPECT_EQ(flops, 2 * (43 * 2 * 6 * 128 * 128 + 5 * 320 * 128));

  const Output after = engine.generate(request);
  EXPECT_EQ(after.usage.cached_tokens, 0);
  EXPECT_EQ(after.text, before.text);

  const auto refuse = [&](const StepMix& mix, std::initializer_list<const char*> words) {
    expect_error([&] { engine.profile_step(mix); }, ErrorCode::invalid_argument, words);
  };
  refuse({.streams = 0}, {"a stream or a prompt"});
  refuse({.streams = 9}, {"9", "max_sequences is 8"});
  refuse({.prompts = 1, .prompt_length = 64}, {"65", "max_step_tokens is 64"});
  refuse({.stream_context = 512}, {"513", "max_context is 512"});
  refuse({.streams = 8, .stream_context = 255}, {"2048", "1024"});
}

}  // namespace
}  // namespace bolide
