// Attention from its three products on, over series of steps like those that a scheduler makes; and whole models.
#include <fmt/core.h>

#include "backends/cases.h"

namespace bolide::test {
namespace {

std::vector<Chunk> each_of(int first, int count, const std::function<int(int)>& rows) {
  std::vector<Chunk> chunks;
  for (int sequence = first; sequence < first + count; ++sequence) chunks.push_back({sequence, rows(sequence)});
  return chunks;
}

std::vector<Chunk> decoding(int first, int count) {
  return each_of(first, count, [](int) { return 1; });
}

std::vector<Chunk> joined(std::vector<Chunk> chunks, const std::vector<Chunk>& more) {
  chunks.insert(chunks.end(), more.begin(), more.end());
  return chunks;
}

// One sequence grows to `length`. It is decoded at several lengths, alone and beside short ones.
Scenario long_context(int length) {
  constexpr int kChunk = 509;
  Scenario scenario{{each_of(1, 6, [](int sequence) { return 9 * sequence; })}};
  for (int position = 0; position < length; position += kChunk + 5) {
    scenario.steps.push_back({{1, 1}, {0, std::min(kChunk, length - position)}});
    scenario.steps.push_back(decoding(0, 1));
    scenario.steps.push_back(decoding(0, 7));
    scenario.steps.push_back({{0, 3, 3}});
  }
  return scenario;
}

Scenario crowd() {
  constexpr int kSequences = 300;
  return {{each_of(0, kSequences, [](int sequence) { return 1 + sequence % 5; }), decoding(0, kSequences),
           joined(decoding(0, kSequences - 1), {{kSequences - 1, 70}}), decoding(0, kSequences)}};
}

// Streams go on from two sequences, some of them from a third that does so itself, and some from none.
Scenario shared_prefixes(int streams) {
  Scenario scenario{{{{0, 1100}, {1, 330}}, {{2, 700}}}};
  scenario.forks = {{2, 0, 64}};
  for (int sequence = 3; sequence < streams; ++sequence) {
    const Fork kinds[] = {{sequence, 0, 1088}, {sequence, 1, 320}, {sequence, 0, 1088}, {sequence, 2, 704}};
    if (sequence % 5 < 4) scenario.forks.push_back(kinds[sequence % 5]);
  }
  scenario.steps.insert(scenario.steps.end(),
                        {each_of(3, streams - 3, [](int sequence) { return sequence == 5 ? 600 : 1 + sequence % 3; }),
                         decoding(0, streams), joined(decoding(1, streams - 1), {{0, 70}}), decoding(0, 40)});
  return scenario;
}

// Long and short prompts beside streams, with more work than a GPU has multiprocessors.
Scenario busy() {
  return {{each_of(0, 40, [](int sequence) { return 3 + sequence * 37 % 200; }), joined(decoding(0, 39), {{39, 1300}}),
           joined(decoding(0, 39), {{39, 100}}), decoding(0, 40)}};
}

std::string name_of(const AttentionOptions& options) {
  const AttentionShape& shape = options.shape;
  return fmt::format("size{}_group{}_kv{}_window{}{}{}{}", shape.head_size, shape.group(), shape.kv_heads, shape.window,
                     options.bias ? "_bias" : "", options.rotate ? "_rotate" : "", options.head_norms ? "_norms" : "");
}

}  // namespace

Scenario mixed_steps(int streams) {
  return {{{{0, 1}},
           {{0, 1}},
           {{1, 15, 0}, {2, 16, 0}, {3, 17, 0}},
           {{0, 1}, {1, 1}, {2, 1}, {3, 40}},
           {{3, 75, 0}},
           joined({{3, 2, 2}}, each_of(4, streams - 4, [](int sequence) { return 1 + sequence * 7 % 11; })),
           decoding(0, streams),
           joined(decoding(0, 2), {{2, 131}, {3, 5, 5}, {4, 1}}),
           decoding(0, 3),
           decoding(2, 1),
           decoding(0, streams)}};
}

std::vector<Case> attention_cases(Processor processor) {
  const bool on_gpu = processor == Processor::gpu;
  std::vector<Case> cases;
  const auto add = [&](const char* kind, const Scenario& scenario, const AttentionOptions& options) {
    const char* family = !options.coding                     ? "attention"
                         : options.coding->code == Code::fp8 ? "coded_cache_fp8"
                                                             : "coded_cache_int8";
    cases.push_back({.name = fmt::format("{}_{}_{}", family, kind, name_of(options)),
                     .build =
                         [options](RandomGraph& g) {
                           const ValueId x = g.input(64);
                           g.keep(g.attention(x, options));
                           // Gives the slots their newest tokens, whatever attention does.
                           g.sample(g.logits(g.outputs_of(x)));
                         },
                     .scenario = scenario,
                     .amplification = 24,
                     .flips = options.coding ? Flips::of(options.coding->code, 2) : Flips{},
                     .fp8_products = on_gpu && options.coding && options.coding->code == Code::fp8 &&
                                     options.shape.head_size % 64 == 0,
                     .deterministic = std::string_view(kind).starts_with("deterministic")});
  };
  // Heads, key heads, head size, window.
  const AttentionOptions assorted[] = {
      {{2, 2, 64, 0}},
      {{3, 3, 64, 0}, /*bias=*/true},
      {.shape = {4, 1, 16, 16}, .rotate = true},
      {.shape = {6, 2, 64, 0}, .rotate = true},
      {.shape = {3, 1, 80, 100}, .bias = true, .rotate = true},
      {.shape = {2, 2, 80, 0}, .rotate = true, .head_norms = true},
      {.shape = {4, 1, 128, 0}, .rotate = true},
      {.shape = {4, 2, 128, 16}, .bias = true, .head_norms = true},
      {.shape = {8, 1, 64, 100}, .rotate = true, .head_norms = true},
      {.shape = {20, 1, 16, 0}, .bias = true, .rotate = true},
  };
  for (const AttentionOptions& options : assorted) add("mixed", mixed_steps(on_gpu ? 40 : 12), options);
  add("crowd", crowd(), {.shape = {4, 1, 16, 0}, .rotate = true});
  add("long", long_context(on_gpu ? 3000 : 1500), {.shape = {1, 1, 16, 0}, .rotate = true});
  add("long", long_context(on_gpu ? 3000 : 1100), {.shape = {3, 1, 16, 100}, .rotate = true});
  add("far", mixed_steps(5), {.shape = {2, 2, 64, 0}, .rotate = true});
  cases.back().skipped_elements = (std::int64_t{1} << 32) + 12345;
  if (on_gpu) {
    add("mixed", mixed_steps(40), {.shape = {32, 8, 128, 0}, .rotate = true});
    add("mixed", mixed_steps(40), {.shape = {40, 2, 64, 100}, .rotate = true});
    add("mixed", mixed_steps(40), {.shape = {8, 1, 128, 0}, .bias = true, .rotate = true});
    add("crowd", crowd(), {.shape = {8, 2, 128, 0}, .rotate = true});
    add("long", long_context(3000), {.shape = {4, 1, 128, 0}, .rotate = true});
    add("long", long_context(3000), {.shape = {6, 2, 64, 0}, .bias = true, .rotate = true});
    add("long", long_context(1500), {.shape = {4, 1, 128, 300}, .rotate = true});
    add("busy", busy(), {.shape = {14, 2, 64, 0}, .rotate = true});
    add("shared", shared_prefixes(130), {.shape = {4, 1, 128, 0}, .rotate = true});
    add("shared", shared_prefixes(50), {.shape = {10, 1, 64, 0}, .rotate = true});
    add("deterministic", busy(), {.shape = {4, 4, 64, 0}, .rotate = true});
    add("deterministic", long_context(3000), {.shape = {3, 1, 128, 1100}, .rotate = true});
    add("long", long_context(1500), {.shape = {8, 1, 80, 1000}, .rotate = true});
  } else {
    add("shared", shared_prefixes(40), {.shape = {1, 1, 16, 0}, .rotate = true});
    add("mixed", mixed_steps(5), {.shape = {2, 1, 256, 0}, .rotate = true});
    add("mixed", mixed_steps(5), {.shape = {2, 2, 6, 1}, .rotate = true});
  }

  // The values' scale is so small that the largest of them saturate.
  for (const CacheCoding coding : {CacheCoding{Code::fp8, 0.037f, 0.0061f}, CacheCoding{Code::int8}}) {
    const Scenario mixed = mixed_steps(on_gpu ? 40 : 7);
    add("mixed", mixed, {.shape = {2, 2, 64, 0}, .bias = true, .coding = coding});
    add("mixed", mixed, {.shape = {4, 1, 128, 0}, .rotate = true, .coding = coding});
    add("mixed", mixed, {.shape = {3, 1, 80, 100}, .rotate = true, .head_norms = true, .coding = coding});
    add("long", long_context(on_gpu ? 1500 : 600), {.shape = {2, 1, 64, 0}, .rotate = true, .coding = coding});
    if (!on_gpu) continue;
    add("mixed", mixed, {.shape = {16, 4, 128, 0}, .rotate = true, .coding = coding});
    add("mixed", mixed, {.shape = {6, 3, 64, 16}, .rotate = true, .head_norms = true, .coding = coding});
    add("mixed", mixed, {.shape = {4, 2, 80, 0}, .bias = true, .rotate = true, .coding = coding});
    add("crowd", crowd(), {.shape = {4, 2, 128, 0}, .rotate = true, .coding = coding});
    add("busy", busy(), {.shape = {4, 4, 128, 200}, .rotate = true, .coding = coding});
    add("shared", shared_prefixes(50), {.shape = {4, 1, 128, 0}, .rotate = true, .coding = coding});
    add("deterministic", long_context(2100), {.shape = {2, 1, 64, 0}, .rotate = true, .coding = coding});
    add("long", long_context(2100), {.shape = {4, 1, 128, 0}, .rotate = true, .coding = coding});
  }

  // Attention writes the codes for the product after it, from each of its kernels.
  for (const AttentionOptions& options :
       {AttentionOptions{.shape = {4, 1, 128, 0}, .rotate = true},
        {.shape = {4, 1, 128, 0}, .rotate = true, .coding = CacheCoding{Code::fp8, 0.037f, 0.02f}},
        {.shape = {6, 2, 64, 0}, .rotate = true, .coding = CacheCoding{Code::fp8, 0.037f, 0.02f}}}) {
    if (!on_gpu) break;
    add("to_codes", long_context(1500), options);
    cases.back().build = [options](RandomGraph& g) {
      const ValueId attended = g.attention(g.input(64), options);
      g.formats = {{Code::fp8, 0}};
      g.rounding = Rounding{Code::fp8, 0, 0.013f};
      g.keep(g.linear(attended, 72));
    };
    cases.back().flips = Flips::of(Code::fp8, 16);
  }

  const std::pair<const char*, AttentionOptions> models[] = {
      {"llama", {.shape = {4, 2, 16, 0}, .rotate = true}},
      {"qwen3", {.shape = {2, 1, 64, 100}, .rotate = true, .head_norms = true}},
      {"gpt2", {.shape = {2, 2, 64, 0}, .bias = true}},
  };
  for (const auto& [name, options] : models) {
    cases.push_back({.name = fmt::format("model_{}", name),
                     .build = [layer = options](RandomGraph& g) { g.keep(g.model(72, 2, layer)); },
                     .scenario = mixed_steps(12),
                     .amplification = 32});
  }
  return cases;
}

}  // namespace bolide::test
