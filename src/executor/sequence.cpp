#include "executor/sequence.h"

#include <cmath>
#include <utility>

#include "core/error.h"
#include "executor/steering.h"

namespace bolide {

namespace {

std::vector<Token> after_placeholders(std::vector<Token> prompt, int count) {
  prompt.insert(prompt.begin(), count, Token{0});
  return prompt;
}

}  // namespace

Sequence::Sequence(Job&& submitted, StateStore& store)
    : tokens(after_placeholders(std::move(submitted.prompt), submitted.virtual_tokens())),
      prompt_length(length()),
      max_length(prompt_length + submitted.max_tokens),
      reported(submitted.scores_prompt ? submitted.virtual_tokens() + 1 : prompt_length),
      table(store, submitted.salt),
      guide(submitted.constraint ? std::make_shared<Guide>(std::move(submitted.constraint)) : nullptr),
      search(submitted.search ? std::make_shared<Search>(submitted, guide) : nullptr),
      job(std::move(submitted)) {}

bool Sequence::shares_next_page_of(Sequence& other) {
  return may_borrow && other.fills_a_page() && table.reaches_next_page_of(skippable(), other.table, other.tokens);
}

int Sequence::next_rows(int output_room) const {
  if (computed == length()) return 1;
  return std::min(std::min({length(), max_length - 1, first_chosen() + output_room}) - computed,
                  job.rolling.length - cache_position());
}

void Sequence::add_rows(StepPlan& plan, int count, RecordStore* records) {
  const bool is_ahead = computed == length();
  const int end = computed + count;

  const auto rows = is_ahead ? std::span(&kNewestToken, 1) : std::span<const Token>(&tokens[computed], count);
  // Rotary scaling that depends on length must not see more than a rolling window holds.
  const int seen_prompt = std::min(prompt_length, job.rolling.length);
  const int first_row =
      plan.add({.position = cache_position(), .slot = slot, .prompt_length = seen_prompt, .dropped = dropped}, rows,
               table.pages(0));
  if (std::exchange(moves_sinks, false)) {
    plan.spans.back().moved_sinks = job.rolling.sinks;
    plan.spans.back().first_source = static_cast<std::int32_t>(plan.pages.size());
    plan.pages.insert(plan.pages.end(), table.sources().begin(), table.sources().end());
  }
  if (job.adapter) plan.adapters.push_back({static_cast<int>(plan.spans.size()) - 1, job.adapter->adapter()});
  for (int group = 1; group < table.groups(); ++group) {
    std::vector<Page>& pages = plan.later_pages[group - 1];
    pages.insert(pages.end(), table.pages(group).begin(), table.pages(group).end());
  }
  for (int position = first_chosen(); position < end; ++position) {
    if (job.reports_logits || (position + 1 >= prompt_length && chooses_on_host()))
      plan.result_rows.push_back(static_cast<int>(plan.choices.size()));
    Choice& choice = plan.choices.emplace_back(job.choice);
    choice.row = first_row + position - computed;
    choice.position = position + 1;
    if (choice.position < prompt_length) {
      choice.given = tokens[choice.position];
      continue;
    }
    choice.slot = slot;
    if (search) {
      choice.edits_logprobs = !chooses_on_host();
      choice.alternatives = std::max(choice.alternatives, choice.edits_logprobs ? search->offer_size() : 0);
    }
    if (!job.controls || chooses_on_host()) continue;
    try {
      choice.record = records->place(record, *job.controls, tokens, choice.position, max_length);
    } catch (const Error& error) {
      failure = error;
    }
  }
  computed = end;
}

void Sequence::review(Chosen& chosen, std::span<const float> logits) {
  try {
    if (job.on_logits && reported >= prompt_length)
      chosen = steer(job, tokens, logits, guide ? guide->mask().data() : nullptr, chosen);
    if (chosen.token == Chosen::kAllBanned) {
      fail(ErrorCode::invalid_argument, "the request bans every token after {} tokens of output", generated());
    }
  } catch (const Error& error) {
    failure = error;
  }
}

bool Sequence::accept(const Chosen& chosen, std::span<const float> logits, Report& report) {
  const bool is_generated = reported >= prompt_length;
  if (is_generated) tokens.push_back(chosen.token);
  if (is_generated && guide) guide->accept(chosen.token);
  Result result = result_of(job.recipient.get(), tokens[reported++], chosen.logprob, is_generated);
  report.add(result, scores_of(chosen, logits));
  for (const std::shared_ptr<Recipient>& other : job.runners_up) {
    result.recipient = other.get();
    report.add(result, scores_of(chosen, logits));
  }
  return result.is_end_token;
}

Result Sequence::result_of(Recipient* recipient, Token token, float logprob, bool is_generated) const {
  return {.recipient = recipient,
          .token = token,
          .logprob = logprob,
          .cached_tokens = cached_tokens,
          .is_end_token = is_generated && std::ranges::find(job.end_tokens, token) != job.end_tokens.end(),
          .stats = stats};
}

std::optional<Scores> Sequence::scores_of(const Chosen& chosen, std::span<const float> logits) const {
  if (job.choice.alternatives < 0 && !job.reports_logits) return std::nullopt;
  Scores scores;
  scores.top.reserve(std::max(job.choice.alternatives, 0));
  for (int i = 0; i < job.choice.alternatives; ++i) {
    scores.top.push_back({chosen.alternatives[i].token, chosen.alternatives[i].logprob});
  }
  if (job.reports_logits) scores.logits.assign(logits.begin(), logits.end());
  return scores;
}

// The device lists a limited number of tokens, and by their edited log-probabilities or their own, but not by both.
bool Sequence::chooses_on_host() const {
  if (!search || job.on_logits) return job.on_logits != nullptr;
  return search->offer_size() > kMaxAlternatives || (job.choice.alternatives >= 0 && (job.controls || guide));
}

Offer Sequence::offer(const Chosen& chosen, std::span<const float> logits) const {
  if (failure) throw *failure;
  Offer offer;
  if (chosen.token == Chosen::kAllBanned) return offer;
  if (std::optional<Scores> scores = scores_of(chosen, logits))
    offer.scores = std::make_shared<Scores>(std::move(*scores));
  if (chooses_on_host()) {
    offer.continuations =
        best_continuations(job, tokens, logits, guide ? guide->mask().data() : nullptr, chosen, search->offer_size());
    return offer;
  }
  for (const auto& [token, logprob] : std::span(chosen.alternatives, search->offer_size())) {
    if (logprob > -INFINITY) offer.continuations.push_back({token, logprob, logprob});
  }
  return offer;
}

void Sequence::follow(int index, std::span<const Token> output, std::shared_ptr<Guide> own_guide) {
  beam = index;
  tokens.resize(prompt_length);
  tokens.insert(tokens.end(), output.begin(), output.end());
  reported = length();
  guide = std::move(own_guide);
}

void Sequence::return_to_trunk() {
  search->forget_offers();
  if (search->live().front().tokens.empty()) return;
  table.rewind(prompt_length);
  follow(kTrunk, search->trunk(), nullptr);
}

}  // namespace bolide
