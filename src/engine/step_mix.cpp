#include "engine/step_mix.h"

#include <algorithm>
#include <random>
#include <vector>

#include "core/error.h"
#include "runtime/record_store.h"

namespace bolide {
namespace {

void check_mix(const Runner& runner, const ModelInfo& model, const StepMix& mix) {
  const std::int64_t streams = mix.streams, prompts = mix.prompts, prefix = mix.prefix;
  const std::int64_t stream_length = prefix + mix.stream_context + 1, prompt_length = prefix + mix.prompt_length;
  if (std::min({mix.streams, mix.stream_context, mix.prompts, mix.prompt_length, mix.prefix}) < 0 ||
      streams + prompts == 0 || (prompts > 0 && mix.prompt_length == 0)) {
    fail(ErrorCode::invalid_argument,
         "a step needs a stream or a prompt, found {} streams after {} tokens and {} prompts of {} tokens", mix.streams,
         mix.stream_context, mix.prompts, mix.prompt_length);
  }
  const auto check = [](const char* what, std::int64_t needed, const char* limit, std::int64_t most) {
    if (needed > most) fail(ErrorCode::invalid_argument, "the step has {} {}, but {} is {}", needed, what, limit, most);
  };
  const Program& program = runner.program();
  const std::int64_t page_size = program.page_size;
  check("sequences", streams + prompts, "max_sequences", program.limits.spans);
  check("tokens", streams + prompts * mix.prompt_length, "max_step_tokens", program.limits.rows);
  check("tokens in one sequence", std::max<std::int64_t>(streams ? stream_length : 0, prompts ? prompt_length : 0),
        "max_context", model.max_context);
  const std::int64_t listed =
      streams * round_up(stream_length, page_size) + prompts * round_up(prompt_length, page_size);
  check("tokens in the cache", listed - (streams + prompts - 1) * (prefix / page_size * page_size), "its capacity",
        runner.pages() * page_size);
  check("tokens in its page tables", listed, "their capacity", program.limits.pages * page_size);
}

// Zeros would flatter the timing, since a GPU draws less power on them.
void randomize_cache(Runner& runner, std::int64_t pages, std::mt19937& random) {
  std::vector<float> values(1 << 18);
  std::uniform_real_distribution<float> any_value(-1, 1);
  std::ranges::generate(values, [&] { return any_value(random); });
  const DType dtype = runner.program().states.front().dtype;
  std::vector<std::byte> pattern(values.size() * size_of(dtype));
  convert(values.data(), DType::f32, pattern.data(), dtype, std::ssize(values));
  if (runner.program().states.front().coding) {
    // Without the highest bit of the exponent, neither a code nor a scale is NaN.
    std::ranges::generate(pattern, [&] { return static_cast<std::byte>(random() & 0xbf); });
  }
  runner.fill_cache(pattern, pages);
}

}  // namespace

StepProfile profile_mix(Runner& runner, const ModelInfo& model, const StepMix& mix, AdapterCache& cache, Choice choice,
                        const Controls* controls) {
  check_mix(runner, model, mix);
  const auto adapters = cache.place_random(mix.adapters, mix.adapter_rank);
  std::mt19937 random;
  std::uniform_int_distribution<std::int32_t> any_token(0, static_cast<std::int32_t>(model.vocabulary) - 1);
  StepPlan plan;
  RecordStore records(runner.device(), runner.program().limits.spans);
  std::vector<RecordStore::Lease> leases;
  const int shared_pages = mix.prefix / runner.program().page_size;
  int used_pages = shared_pages;
  const auto add_span = [&](int position, int rows) {
    std::vector<std::int32_t> tokens(rows), pages(divide_up(position + rows, runner.program().page_size));
    std::ranges::generate(tokens, [&] { return any_token(random); });
    for (int i = 0; i < std::ssize(pages); ++i) pages[i] = i < shared_pages ? i : used_pages++;
    const int slot = static_cast<int>(plan.spans.size());
    const int row = plan.add({.position = position, .slot = slot, .prompt_length = position + rows}, tokens, pages);
    if (!adapters.empty()) plan.adapters.push_back({slot, adapters[slot % adapters.size()].get()});
    choice.row = row + rows - 1;
    choice.slot = slot;
    choice.position = position + rows;
    choice.seed = random();
    if (controls) {
      tokens.resize(choice.position);
      std::ranges::generate(tokens, [&] { return any_token(random); });
      choice.record = records.place(leases.emplace_back(), *controls, tokens, choice.position, choice.position + 1);
      if (!choice.record)
        fail(ErrorCode::out_of_memory, "the sampler has room for the records of only {} sequences", slot);
    }
    plan.choices.push_back(choice);
  };
  for (int i = 0; i < mix.streams; ++i) add_span(mix.prefix + mix.stream_context, 1);
  for (int i = 0; i < mix.prompts; ++i) add_span(mix.prefix, mix.prompt_length);
  randomize_cache(runner, used_pages, random);
  records.upload();
  return runner.profile(plan);
}

}  // namespace bolide
