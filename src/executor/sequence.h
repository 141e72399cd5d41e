// The host's record of a job. `tokens` and `reported` hold what has come back from the device; `computed` also counts
// the step that is still in flight. The row at position p gives the token at p + 1, so the last token needs no row.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>
#include <tuple>
#include <vector>

#include "cache/page_table.h"
#include "executor/guide.h"
#include "executor/job.h"
#include "executor/search.h"
#include "runtime/record_store.h"
#include "runtime/step_plan.h"

namespace bolide {

// The lesser is served first.
struct Rank {
  bool operator<(const Rank& other) const {
    return std::tuple(other.priority, due, id) < std::tuple(priority, other.due, other.id);
  }

  int priority = 0;
  double due = 0;
  RequestId id = 0;
};

struct Sequence {
  static constexpr int kNoSlot = -1;
  // As its `beam`: it has none for now, or it computes again what all beams begin with.
  static constexpr int kNoBeam = -1, kTrunk = -2;

  Sequence(Job&& submitted, StateStore& store);

  int length() const { return static_cast<int>(tokens.size()); }
  int generated() const { return length() - prompt_length; }
  bool is_complete() const { return reported == max_length; }
  bool needs_rows() const { return computed < max_length - 1 && beam != kNoBeam; }
  // The sequences that its job runs as.
  int width() const { return search ? search->width() : 1; }
  // Whether its next row's token is one that the host has yet to choose.
  bool awaits_host() const { return (job.on_logits || search) && computed == length(); }
  bool awaits_mask() const { return guide && guide->is_stalled(); }
  // Whether it is past its prompt, and past all that it had to compute again.
  bool is_stream() const { return computed >= std::max(prompt_length, length() - 1); }
  // The tokens whose rows give no result that is still owed.
  std::span<const Token> skippable() const {
    return std::span(tokens).first(std::min(reported, job.rolling.length) - 1);
  }
  // The tokens that the host knows and that submitted steps put into the cache.
  std::span<const Token> cached() const { return std::span(tokens).first(std::min(computed, length())); }

  int cache_position() const { return computed - dropped; }
  bool may_roll() const { return max_length - 1 > job.rolling.length; }
  bool must_roll() const { return needs_rows() && cache_position() == job.rolling.length; }

  Hit find_prefix() { return may_borrow ? table.find(skippable()) : Hit{}; }
  // Whether its known rows complete the first page that it has not offered to others.
  bool fills_a_page() const {
    return table.next_page_is_within(std::min({length(), max_length - 1, job.rolling.length}));
  }
  // Whether it could borrow that page of another sequence.
  bool shares_next_page_of(Sequence& other);

  // How many rows are known, and have no more than this many choices. At least one.
  int next_rows(int output_room) const;
  // The table has their pages. Without controls it needs no `records`.
  void add_rows(StepPlan& plan, int count, RecordStore* records);
  // Takes the answer to its oldest open choice. Returns true for an end-of-sequence token.
  bool accept(const Chosen& chosen, std::span<const float> logits, Report& report);

  // Turns the device's answer into the one to accept, or sets `failure`.
  void review(Chosen& chosen, std::span<const float> logits);

  // For a beam, instead of these two. Fails if the job must.
  Offer offer(const Chosen& chosen, std::span<const float> logits) const;
  // Becomes one of its search's live beams. What it has computed is a part of that.
  void follow(int index, std::span<const Token> output, std::shared_ptr<Guide> own_guide);
  // For a search's leader that has lost its pages.
  void return_to_trunk();

  // Whether the host needs the logits to choose its tokens.
  bool chooses_on_host() const;
  Result result_of(Recipient* recipient, Token token, float logprob, bool is_generated) const;
  std::optional<Scores> scores_of(const Chosen& chosen, std::span<const float> logits) const;
  int first_chosen() const { return std::max(computed, reported - 1); }

  // A soft prompt's virtual tokens come first, as placeholders. Here they count as part of the prompt.
  std::vector<Token> tokens;
  int prompt_length;
  int max_length;
  int reported;  // The position of the next Result's token.
  int computed = 0;
  int written = 0;           // `computed`, before the step that is being planned.
  int dropped = 0;           // By its rolling window.
  bool moves_sinks = false;  // With its next rows.
  int slot = kNoSlot;
  int cached_tokens = 0;
  std::int64_t first_step = 0;  // Since it was last admitted.
  bool awaits_adapter = false;
  bool has_started = false;
  bool has_borrowed = false;  // Whether its first pages came from the prefix index.
  bool may_borrow = true;
  Rank rank;
  RequestStats stats;
  PageTable table;
  RecordStore::Lease record;
  std::optional<Error> failure;    // It ends with this when its open choice is answered.
  std::shared_ptr<Guide> guide;    // Has the job's constraint. A worker may hold it for longer.
  std::shared_ptr<Search> search;  // Null without beams.
  int beam = 0;                    // Among the search's live ones.
  std::vector<int> follower_slots;
  Job job;  // Without its prompt.
};

}  // namespace bolide
