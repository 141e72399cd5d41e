// The Sample op with records and masks, against the oracle.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <span>

#include "backends/sampling.h"
#include "runtime/record_store.h"

namespace bolide::test {
namespace {

Tokens random_history(int length, int vocabulary, Random& random) {
  Tokens tokens(length);
  std::ranges::generate(tokens, [&] { return random.below(vocabulary); });
  return tokens;
}

// Each control is on half of the time.
Controls random_controls(int prompt_length, int vocabulary, Random& random) {
  const auto maybe = [&](auto on, auto off) { return random.below(2) ? on : off; };
  Controls controls{.rules = {.repetition = maybe(1.3f, 1.0f),
                              .presence = maybe(0.4f, 0.0f),
                              .frequency = maybe(0.25f, 0.0f),
                              .ngram = maybe(3 + random.below(2), 0),
                              .top_p_factor = maybe(0.75f, 1.0f),
                              .top_p_floor = 0.3f,
                              .top_p_reset = random.below(vocabulary),
                              .green_steps = maybe(64, 0),
                              .green_bias = 2,
                              .green_key = random.bits()},
                    .prompt_length = prompt_length};
  for (int i = maybe(20, 0); i > 0; --i) {
    controls.biases.push_back({.token = random.below(vocabulary), .bias = i == 1 ? -INFINITY : random.normal()});
    controls.ban(random_history(1 + i % 3, vocabulary, random), maybe(prompt_length + 10 * i, INT32_MAX));
  }
  return controls;
}

float decayed_top_p(float first, const Controls& controls, const Tokens& history) {
  const Rules& rules = controls.rules;
  float top_p = first;
  for (const int token : std::span(history).subspan(controls.prompt_length)) {
    top_p = token == rules.top_p_reset ? first : std::max(top_p * rules.top_p_factor, rules.top_p_floor);
  }
  return top_p;
}

// The host never tells the newest token. Records fill up, and some are dropped on the way.
void generation(Device& device, int vocabulary) {
  constexpr int kSteps = 300;
  Random random(8);
  std::vector<Logits> rows;
  for (int i = 0; i < vocabulary; ++i) rows.push_back(random.normals(vocabulary, 3));
  Sampler sampler(device, rows);
  RecordStore store(device);
  for (const int count : {3, 70}) {
    std::vector<Tokens> histories;
    std::vector<Controls> controls;
    for (int i = 0; i < count; ++i) {
      histories.push_back(random_history(1 + random.below(40), vocabulary, random));
      controls.push_back(random_controls(static_cast<int>(histories[i].size()), vocabulary, random));
    }
    controls[1].first_position = 5;
    std::vector<RecordStore::Lease> leases(count);
    for (int step = 0; step < kSteps; ++step) {
      Tokens inputs;
      std::vector<Choice> choices;
      for (int i = 0; i < count; ++i) {
        Tokens tokens(controls[i].first_position);
        tokens.insert(tokens.end(), histories[i].begin(), histories[i].end());
        const int position = static_cast<int>(tokens.size());
        if (i % 3 == 2 && random.below(20) == 0) leases[i] = {};
        inputs.push_back(step == 0 ? histories[i].back() : kNewestToken);
        const auto known = std::span(tokens).first(position - (step > 0));
        choices.push_back({.slot = i,
                           .temperature = i % 2 ? 1.5f : 0,
                           .top_p = 0.9f,
                           .position = position,
                           .seed = random.bits(),
                           .record = store.place(leases[i], controls[i], known, position, INT32_MAX)});
      }
      store.upload();
      const std::vector<Chosen> chosen = sampler.choose(inputs, choices);
      for (int i = 0; i < count; ++i) {
        const Logits logits = edited(rows[histories[i].back()], controls[i], histories[i]);
        choices[i].top_p = decayed_top_p(choices[i].top_p, controls[i], histories[i]);
        ASSERT_EQ(chosen[i].token,
                  i % 2 ? noisy_argmax(distribution(logits, choices[i]), choices[i]) : likeliest_first(logits)[0])
            << "sequence " << i << " of " << count << ", step " << step;
        histories[i].push_back(chosen[i].token);
      }
    }
  }
}

// A long history that holds the likeliest tokens, every control and a mask, all on row 0.
struct Everything {
  Everything(Device& device, int vocabulary)
      : logits(peaked_logits(vocabulary, random)),
        history(random_history(vocabulary / 20, vocabulary, random)),
        mask_memory(device.allocate_staging(divide_up(vocabulary, 32) * sizeof(std::uint32_t))),
        sampler(device, {logits}),
        store(device) {
    const std::vector<int> order = likeliest_first(logits);
    history.insert(history.end(), {order[0], 0, order[1], order[2], order[2], order[3], 0});
    controls = {
        .rules =
            {.repetition = 1.2f, .presence = 0.3f, .frequency = 0.2f, .ngram = 2, .green_steps = 128, .green_bias = 1},
        .prompt_length = static_cast<int>(history.size()) - 4,
        .biases = {{.token = order[3], .bias = 1}, {.token = order.back(), .bias = 17}}};
    controls.ban(Tokens{order[3], 0, order[4]});
    controls.ban(Tokens{order[2], 0, order[5]});
    for (int token = 0; token < vocabulary; ++token) {
      if (token % 32 == 0) mask()[token / 32] = 0;
      mask()[token / 32] |= std::uint32_t{random.below(4) > 0} << token % 32;
    }
  }

  std::uint32_t* mask() const { return reinterpret_cast<std::uint32_t*>(mask_memory.get()); }
  Logits masked(Logits values) const {
    for (std::size_t i = 0; i < values.size(); ++i) values[i] = mask()[i / 32] >> i % 32 & 1 ? values[i] : -INFINITY;
    return values;
  }

  std::vector<Chosen> choose(std::vector<Choice> choices) {
    std::vector<RecordStore::Lease> leases(choices.size());
    for (std::size_t i = 0; i < choices.size(); ++i) {
      choices[i].position = static_cast<int>(history.size());
      choices[i].allowed = mask();
      choices[i].record = store.place(leases[i], controls, std::span(history).first(history.size() - i % 2),
                                      choices[i].position, INT32_MAX);
    }
    store.upload();
    return sampler.choose_from(0, choices);
  }

  Random random{9};
  Logits logits;
  Tokens history;
  Controls controls;
  Buffer mask_memory;
  Sampler sampler;
  RecordStore store;
};

void edited_draws(Device& device, int vocabulary) {
  Everything all(device, vocabulary);
  const Logits logits = all.masked(edited(all.logits, all.controls, all.history));
  for (const Choice& setting : {Choice{.temperature = 0.9f, .top_p = 0.9f}, Choice{.temperature = 2, .top_k = 15}}) {
    std::vector<int> counts(vocabulary);
    for (int step = 0; step < (vocabulary > 10'000 && !device.is_asynchronous() ? 1 : 20); ++step) {
      std::vector choices(step % 2 ? 20 : kMostRows, setting);
      for (Choice& choice : choices) choice.seed = all.random.bits();
      for (const Chosen& chosen : all.choose(choices)) ++counts.at(chosen.token);
    }
    expect_distribution(counts, distribution(logits, setting));
  }
}

void edited_logprobs(Device& device, int vocabulary) {
  constexpr int kCount = 8;
  Everything all(device, vocabulary);
  double total = 0;
  for (const float logit : all.logits) total += std::exp(double{logit});
  Logits own = all.logits;
  for (float& logit : own) logit -= static_cast<float>(std::log(total));
  const Logits processed = all.masked(edited(own, all.controls, all.history));

  const std::vector<Chosen> chosen =
      all.choose({{.alternatives = kCount}, {.alternatives = kCount, .edits_logprobs = true}});
  EXPECT_EQ(chosen[0].token, likeliest_first(all.masked(edited(all.logits, all.controls, all.history)))[0]);
  for (const int i : {0, 1}) {
    const Logits& expected = i == 0 ? own : processed;
    const std::vector<int> order = likeliest_first(expected);
    EXPECT_NEAR(chosen[i].logprob, own.at(chosen[i].token), 1e-4);
    for (int rank = 0; rank < kCount; ++rank) {
      ASSERT_EQ(chosen[i].alternatives[rank].token, order[rank]) << "choice " << i << ", rank " << rank;
      ASSERT_NEAR(chosen[i].alternatives[rank].logprob, expected[order[rank]], 1e-4);
    }
  }
}

void narrow_masks(Device& device, int vocabulary) {
  Everything all(device, vocabulary);
  const int last = vocabulary - 1;
  const std::vector<Choice> settings = {{}, {.temperature = 0.1f, .top_p = 0.5f, .top_k = 5, .typical_p = 0.5f}};
  std::fill_n(all.mask(), last / 32, 0);
  // The bits past the vocabulary are set too.
  all.mask()[last / 32] = ~0U << last % 32;
  for (const Chosen& chosen : all.choose(settings)) EXPECT_EQ(chosen.token, last);
  EXPECT_EQ(all.sampler.choose_from(0, {{.temperature = 1, .allowed = all.mask()}})[0].token, last);
  all.controls.ban(Tokens{last});
  for (const Chosen& chosen : all.choose(settings)) EXPECT_EQ(chosen.token, Chosen::kAllBanned);
}

[[maybe_unused]] const bool controls_registered =
    register_sample_tests({{"generation", generation}}, {61}) &&
    register_sample_tests(
        {{"edited_draws", edited_draws}, {"edited_logprobs", edited_logprobs}, {"narrow_masks", narrow_masks}},
        {1001, 150'000});

}  // namespace
}  // namespace bolide::test
