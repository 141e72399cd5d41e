// Adapters in a running engine: their caches, their prefixes, and what happens to bad ones. tests/parity holds their
// logits against peft's.
#include <fmt/core.h>
#include <gmock/gmock.h>

#include <cmath>
#include <future>
#include <list>
#include <set>
#include <thread>

#include "core/output.h"
#include "engine/tiny_model.h"
#include "support/random.h"
#include "weights/fixtures.h"

namespace bolide {
namespace {

using test::fails;

struct SavedTensor {
  std::string name;
  int rows, columns;
  float deviation = 0.1f;
};

std::vector<SavedTensor> lora_tensors(int rank = 8) {
  std::vector<SavedTensor> tensors;
  for (const char* module : {"0.self_attn.q_proj", "0.self_attn.o_proj", "0.mlp.up_proj", "1.mlp.down_proj"}) {
    tensors.push_back({fmt::format("base_model.model.model.layers.{}.lora_A.weight", module), rank, 128});
    tensors.push_back({fmt::format("base_model.model.model.layers.{}.lora_B.weight", module), 128, rank});
  }
  return tensors;
}

class SavedAdapter : public test::ModelFolder {
 public:
  static constexpr const char* kLora = R"({"peft_type": "LORA", "r": 8, "lora_alpha": 16})";

  explicit SavedAdapter(int seed, const std::vector<SavedTensor>& tensors = lora_tensors(),
                        const char* config = kLora) {
    save(seed, tensors, config);
  }

  void save(int seed, const std::vector<SavedTensor>& tensors = lora_tensors(), const char* config = kLora) const {
    test::Random random(seed);
    std::string header, data;
    for (const auto& [name, rows, columns, deviation] : tensors) {
      const std::size_t begin = data.size();
      const std::vector<float> values = random.normals(std::int64_t{rows} * columns, deviation);
      data.append(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(float));
      header += fmt::format(R"({}"{}": {{"dtype": "F32", "shape": [{}, {}], "data_offsets": [{}, {}]}})",
                            header.empty() ? "" : ",", name, rows, columns, begin, data.size());
    }
    write("adapter_model.safetensors", test::safetensors_file("{" + header + "}", data));
    write("adapter_config.json", config);
  }
};

Request with_adapter(std::string name, int prompt_length = 150, int max_tokens = 6) {
  Request request = seeded(random_tokens(prompt_length, 1), max_tokens);
  request.logits = true;
  request.adapter = std::move(name);
  return request;
}

std::vector<float> all_logits(const Output& output) {
  std::vector<float> logits;
  for (const ScoredToken& token : output.tokens) logits.insert(logits.end(), token.logits.begin(), token.logits.end());
  return logits;
}

std::future<Output> in_background(Engine& engine, Request request) {
  return std::async(std::launch::async, [&engine, request = std::move(request)] { return engine.generate(request); });
}

class Adapters : public testing::Test {
 protected:
  // With the adapters "0" to "3".
  EngineOptions options(EngineOptions given = {}) const {
    given.deterministic = true;
    given.kv_cache_tokens = 8192;
    for (int i = 0; i < 4; ++i) given.adapters.push_back({std::to_string(i), saved[i].path()});
    return model.options(given);
  }
  std::int64_t adapter_bytes() const { return Engine(options()).adapters().front().bytes; }

  TinyModel model{R"("max_position_embeddings": 8192)"};
  SavedAdapter saved[4] = {SavedAdapter(0), SavedAdapter(1), SavedAdapter(2), SavedAdapter(3)};
};

TEST_F(Adapters, BitsDoNotDependOnTheBatchOrOnEviction) {
  const std::string names[] = {"", "0", "1", "2", "3"};
  std::vector<std::vector<float>> alone;
  {
    Engine engine(options());
    for (const std::string& name : names) alone.push_back(all_logits(engine.generate(with_adapter(name))));
  }
  EXPECT_EQ(std::set(alone.begin(), alone.end()).size(), alone.size());
  Engine without(model.options({.deterministic = true, .kv_cache_tokens = 1024}));
  EXPECT_TRUE(all_logits(without.generate(with_adapter(""))) == alone.front());

  const std::int64_t bytes = adapter_bytes();
  for (const int room : {1, 2, 4}) {
    Engine engine(options({.adapter_host_memory = (room - 1) * bytes,
                           .adapter_memory = room * bytes + bytes / 2,
                           .max_step_tokens = 100}));
    std::vector<std::future<Output>> outputs;
    for (int i = 0; i < 20; ++i) outputs.push_back(in_background(engine, with_adapter(names[i % 5])));
    for (int i = 0; i < 20; ++i)
      EXPECT_TRUE(all_logits(outputs[i].get()) == alone[i % 5]) << i << " with room for " << room;
    const std::vector<AdapterInfo> infos = engine.adapters();
    EXPECT_LE(std::ranges::count(infos, true, &AdapterInfo::on_device), room);
    EXPECT_LE(std::ranges::count(infos, true, &AdapterInfo::on_host), room - 1);
    EXPECT_TRUE(comes_to_rest(engine));
  }
}

TEST_F(Adapters, EveryBeamHasTheAdapter) {
  const SavedAdapter soft(1, {{"prompt_embeddings", 70, 128}},
                          R"({"peft_type": "PROMPT_TUNING", "num_virtual_tokens": 70})");
  Engine engine(options({.adapters = {{"soft", soft.path()}}}));
  for (const char* name : {"0", "soft"}) {
    std::vector<Token> tokens = random_tokens(20, 1);
    const Output best = engine.generate({.prompt = tokens,
                                         .max_tokens = 50,
                                         .sampling = {.no_repeat_ngram_size = 2},
                                         .ignore_eos = true,
                                         .beams = {.width = 4},
                                         .adapter = name});
    std::ranges::copy(ids_of(best.tokens), std::back_inserter(tokens));
    const Output scored =
        engine.generate({.prompt = tokens, .max_tokens = 0, .logprobs = 0, .echo = true, .adapter = name});
    double sum = 0;
    for (const ScoredToken& token : std::span(scored.prompt).subspan(20)) sum += *token.logprob;
    EXPECT_NEAR(best.score.value(), sum / 50, 1e-3) << name;
  }
}

TEST_F(Adapters, TheOneUsedLongestAgoIsEvicted) {
  Engine engine(options({.adapter_memory = adapter_bytes() * 5 / 2}));
  for (const char* name : {"0", "1", "0", "2"}) {
    engine.generate(with_adapter(name));
    ASSERT_TRUE(comes_to_rest(engine));
  }
  std::string placed;
  for (const AdapterInfo& info : engine.adapters()) placed += info.on_device ? info.name : "";
  EXPECT_EQ(placed, "02");
}

TEST_F(Adapters, PrefixesFollowContentAndNotNames) {
  Engine engine(options());
  const auto cached = [&](const char* name) { return engine.generate(with_adapter(name)).usage.cached_tokens; };
  for (const char* name : {"", "0", "1"}) EXPECT_EQ(cached(name), 0);
  for (const char* name : {"", "0", "1"}) EXPECT_GT(cached(name), 0);
  engine.load_adapter("twin", saved[0].path());
  EXPECT_GT(cached("twin"), 0);

  engine.load_adapter("0", saved[2].path());
  const Output replaced = engine.generate(with_adapter("0"));
  EXPECT_EQ(replaced.usage.cached_tokens, 0);
  EXPECT_TRUE(all_logits(replaced) == all_logits(Engine(options()).generate(with_adapter("2"))));
  saved[1].save(1, lora_tensors(), R"({"peft_type": "LORA", "r": 8, "lora_alpha": 16, "use_rslora": true})");
  engine.load_adapter("1", saved[1].path());
  EXPECT_EQ(cached("1"), 0);
}

TEST_F(Adapters, OpenRequestsKeepAnAdapterThatIsUnloaded) {
  Engine engine(options({.adapter_memory = adapter_bytes()}));
  const Output expected = engine.generate(with_adapter("0", 5, 300));
  std::future<Output> other;
  const Output found = engine.generate(with_adapter("0", 5, 300), [&](const Output&) {
    if (other.valid()) return true;
    engine.unload_adapter("0");
    other = in_background(engine, with_adapter("1"));
    return true;
  });
  EXPECT_TRUE(all_logits(found) == all_logits(expected));
  EXPECT_EQ(other.get().finish, FinishReason::length);
  EXPECT_THAT(engine.adapters(), testing::SizeIs(3));
  EXPECT_TRUE(fails(ErrorCode::not_found, "'0'", [&] { engine.generate(with_adapter("0")); }));
  EXPECT_TRUE(fails(ErrorCode::not_found, "'0'", [&] { engine.unload_adapter("0"); }));
}

TEST_F(Adapters, ARequestThatWaitsForRoomHoldsUpNoOther) {
  std::promise<FinishReason> endings[3];
  Engine engine(options({.adapter_memory = adapter_bytes()}));
  const auto submit = [&](int index, Request request) {
    request.logits = false;
    return engine.submit(std::move(request), [&endings, index](Output&& part) {
      if (part.finish) endings[index].set_value(*part.finish);
    });
  };
  engine.generate(with_adapter("0", 5, 1));  // Or the holder could still be waiting for it below.
  const RequestId holder = submit(0, with_adapter("0", 5, 7000));
  const RequestId cancelled = submit(1, with_adapter("1"));
  submit(2, with_adapter("2"));
  EXPECT_EQ(engine.generate(with_adapter("")).finish, FinishReason::length);
  EXPECT_EQ(engine.stats().waiting, 2);
  engine.cancel(cancelled);
  EXPECT_EQ(endings[1].get_future().get(), FinishReason::cancelled);
  engine.cancel(holder);
  EXPECT_EQ(endings[0].get_future().get(), FinishReason::cancelled);
  EXPECT_EQ(endings[2].get_future().get(), FinishReason::length);
}

TEST_F(Adapters, FilesThatChangedFailOnlyTheirRequests) {
  Engine engine(options({.adapter_host_memory = 0}));
  saved[0].save(7);
  saved[1].write("adapter_model.safetensors", "cut");
  EXPECT_TRUE(fails(ErrorCode::io, "'0' have changed", [&] { engine.generate(with_adapter("0")); }));
  EXPECT_TRUE(fails(ErrorCode::io, "'1' can no longer be read", [&] { engine.generate(with_adapter("1")); }));
  EXPECT_EQ(engine.generate(with_adapter("2")).finish, FinishReason::length);
  EXPECT_TRUE(comes_to_rest(engine));
}

TEST_F(Adapters, ABadOneLeavesItsNameAsItWas) {
  Engine engine(options({.adapter_memory = adapter_bytes() * 2}));
  const Output before = engine.generate(with_adapter("0"));
  const auto refuses = [&](ErrorCode code, const char* reason, const auto& edit,
                           const char* config = SavedAdapter::kLora) {
    std::vector<SavedTensor> tensors = lora_tensors();
    edit(tensors);
    return fails(code, reason, [&] { engine.load_adapter("0", SavedAdapter(5, tensors, config).path()); });
  };
  EXPECT_TRUE(refuses(ErrorCode::corrupt, "stores no tensors", [](auto& tensors) { tensors.clear(); }));
  EXPECT_TRUE(refuses(ErrorCode::corrupt, "lacks model.layers.1.mlp.down_proj.lora_B",
                      [](auto& tensors) { tensors.pop_back(); }));
  EXPECT_TRUE(refuses(ErrorCode::corrupt, "not finite", [](auto& tensors) { tensors[3].deviation = NAN; }));
  EXPECT_TRUE(refuses(ErrorCode::invalid_argument, "the adapter's has 64 and 128",
                      [](auto& tensors) { tensors[0].columns = 64; }));
  EXPECT_TRUE(refuses(ErrorCode::invalid_argument, "targets wqkv, but the model has no such", [](auto& tensors) {
    tensors = {{"wqkv.lora_A.weight", 8, 128}, {"wqkv.lora_B.weight", 128, 8}};
  }));
  EXPECT_TRUE(refuses(
      ErrorCode::out_of_memory, "--lora-memory", [](auto& tensors) { tensors = lora_tensors(200); },
      R"({"peft_type": "LORA", "r": 200})"));
  EXPECT_TRUE(fails(ErrorCode::not_found, "has no adapter_config.json",
                    [&] { engine.load_adapter("0", test::ModelFolder().path()); }));
  EXPECT_TRUE(fails(ErrorCode::invalid_argument, "name", [&] { engine.load_adapter("a\nb", saved[0].path()); }));
  EXPECT_TRUE(all_logits(engine.generate(with_adapter("0"))) == all_logits(before));
}

TEST_F(Adapters, OneThatOverflowsFailsAlone) {
  Engine engine(options());
  const Output expected = engine.generate(with_adapter("0", 5, 100));
  std::vector<SavedTensor> tensors = lora_tensors();
  for (SavedTensor& tensor : tensors) tensor.deviation = 1e30f;
  engine.load_adapter("huge", SavedAdapter(5, tensors).path());
  std::future<Output> other = in_background(engine, with_adapter("0", 5, 100));
  EXPECT_TRUE(fails(ErrorCode::numeric, "not finite", [&] { engine.generate(with_adapter("huge")); }));
  EXPECT_TRUE(all_logits(other.get()) == all_logits(expected));
}

TEST_F(Adapters, VirtualTokensTakeContextButAreNotPartOfThePrompt) {
  Engine engine(options({.max_context = 200}));
  const SavedAdapter soft(1, {{"prompt_embeddings", 130, 128}},
                          R"({"peft_type": "PROMPT_TUNING", "num_virtual_tokens": 130})");
  EXPECT_EQ(engine.load_adapter("soft", soft.path()).virtual_tokens, 130);
  Request request = with_adapter("soft", 10);
  request.max_tokens.reset();
  const Output first = engine.generate(request), second = engine.generate(request);
  EXPECT_EQ(first.usage.prompt_tokens, 10);
  EXPECT_EQ(first.usage.output_tokens, 60);
  EXPECT_EQ(second.usage.cached_tokens, 0);
  EXPECT_TRUE(all_logits(first) == all_logits(second));
  EXPECT_TRUE(fails(ErrorCode::context_overflow, "130 virtual", [&] { engine.generate(with_adapter("soft", 65, 6)); }));
}

TEST_F(Adapters, VirtualTokensDoNotComeBackWhenAWindowRolls) {
  Engine engine(options());
  const SavedAdapter soft(1, {{"prompt_embeddings", 100, 128}},
                          R"({"peft_type": "PROMPT_TUNING", "num_virtual_tokens": 100})");
  engine.load_adapter("soft", soft.path());
  // The last token has the place in the cache that a virtual one had.
  Request request = with_adapter("soft", 33, 1);
  request.rolling_window = RollingWindow{.window = 128};
  const Output first = engine.generate(request);
  std::get<std::vector<Token>>(request.prompt).back() ^= 1;
  EXPECT_FALSE(all_logits(first) == all_logits(engine.generate(request)));
}

// Each feature is on in some of them, and their prompts have much in common.
Request with_any_features(test::Random& random) {
  const auto one_in = [&](int count) { return random.below(count) == 0; };
  Request request = seeded(random_tokens(1 + random.below(260), random.below(2)), 1 + random.below(90), random.bits());
  request.logprobs = random.below(3);
  request.echo = one_in(6);
  request.priority = random.below(3);
  request.adapter = std::array{"", "0", "1", "soft"}[random.below(4)];
  request.cache_salt = one_in(4) ? "tenant" : "";
  if (one_in(2)) request.sampling.repetition_penalty = 1.3f;
  if (one_in(3)) request.sampling.frequency_penalty = 0.5f;
  if (one_in(4)) request.sampling.no_repeat_ngram_size = 3;
  if (one_in(4)) request.sampling.watermark = Watermark();
  if (one_in(4)) request.stop = {"ab"};
  if (one_in(3)) request.format = OutputFormat{.kind = OutputFormat::Kind::regex, .source = "([a-m]+ [0-9]{2})+"};
  if (one_in(5)) request.on_logits = [](auto tokens, auto logits) { logits['a' + tokens.size() % 9] += 3; };
  if (one_in(3)) request.n = 3;
  if (one_in(4)) {
    request.beams.width = 3;
    request.sampling.temperature = 0;
  } else if (one_in(2)) {
    request.rolling_window = RollingWindow{.window = 128, .sinks = random.below(70)};
  }
  return request;
}

// All that must not depend on the company, of each choice.
class Answers {
 public:
  Answers(Engine& engine, const Request& request) : choices_(request.n) {
    id = engine.submit(request, [this](Output&& part) {
      const bool is_last = part.is_last();
      join_output(choices_[part.choice], std::move(part));
      if (is_last) done_.set_value();
    });
  }

  std::string wait() {
    ended_.wait();
    std::string text;
    for (const Output& choice : choices_) {
      text += fmt::format("\n{} {}:", static_cast<int>(*choice.finish), choice.error ? choice.error->what() : "");
      for (const auto* tokens : {&choice.prompt, &choice.tokens}) {
        for (const ScoredToken& token : *tokens) text += fmt::format(" {}={}", token.id, token.logprob.value_or(0));
      }
    }
    return text;
  }

  RequestId id = 0;

 private:
  std::vector<Output> choices_;
  std::promise<void> done_;
  std::future<void> ended_ = done_.get_future();
};

TEST_F(Adapters, MixWithEveryOtherFeatureInACrowdedEngine) {
  const SavedAdapter soft(1, {{"prompt_embeddings", 100, 128}},
                          R"({"peft_type": "PROMPT_TUNING", "num_virtual_tokens": 100})");
  EngineOptions tight = options({.host_cache_bytes = 4 << 20,
                                 .adapters = {{"soft", soft.path()}},
                                 .adapter_memory = 2 * adapter_bytes(),
                                 .max_step_tokens = 50,
                                 .max_sequences = 7});
  tight.kv_cache_tokens = 1024;
  std::list<Answers> expected, found;
  Engine alone(options({.prefix_cache = false, .adapters = {{"soft", soft.path()}}})), crowded(tight);
  test::Random random(1);
  std::vector<Request> requests;
  while (requests.size() < 60) expected.emplace_back(alone, requests.emplace_back(with_any_features(random))).wait();

  std::list<Answers> cancelled;
  for (const Request& request : requests) {
    found.emplace_back(crowded, request);
    cancelled.emplace_back(crowded, with_any_features(random));
    const std::int64_t steps = crowded.stats().steps + random.below(30);
    for (EngineStats now; (now = crowded.stats()).steps < steps && now.waiting + now.running > 0;) {
      std::this_thread::yield();
    }
    crowded.cancel(cancelled.back().id);
  }
  for (auto own = expected.begin(); Answers & answers : found) EXPECT_EQ(answers.wait(), own++->wait());
  for (Answers& answers : cancelled) answers.wait();
  EXPECT_TRUE(comes_to_rest(crowded));
  EXPECT_GT(alone.stats().output_tokens, 2000);
  EXPECT_GT(std::min(crowded.stats().preemptions, crowded.stats().cached_tokens), 0);
}

TEST_F(Adapters, NeedRoomFromTheStart) {
  Engine engine(model.options({.kv_cache_tokens = 1024}));
  EXPECT_THAT(engine.adapters(), testing::IsEmpty());
  EXPECT_EQ(engine.memory_plan().adapter_bytes, 0);
  EXPECT_TRUE(fails(ErrorCode::invalid_argument, "--enable-lora", [&] { engine.load_adapter("0", saved[0].path()); }));
  EXPECT_TRUE(fails(ErrorCode::not_found, "'0'", [&] { engine.generate(with_adapter("0")); }));
  EXPECT_TRUE(
      fails(ErrorCode::invalid_argument, "twice", [&] { Engine(options({.adapters = {{"0", saved[1].path()}}})); }));
}

TEST_F(Adapters, AreTimedWithRandomWeights) {
  Engine engine(options());
  const auto launches = [&](int adapters) {
    const StepProfile profile = engine.profile_step({.streams = 3, .adapters = adapters, .adapter_rank = 4});
    int count = 0;
    for (const KernelProfile& kernel : profile.kernels)
      count += kernel.name.starts_with("low_rank") ? kernel.launches : 0;
    return count;
  };
  EXPECT_EQ(launches(0), 0);
  EXPECT_EQ(launches(2), 8);
}

}  // namespace
}  // namespace bolide
