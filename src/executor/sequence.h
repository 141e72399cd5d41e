// The host's record of a job. `tokens` and `reported` hold what has come back from the device; `computed` also counts
// the step that is still in flight. The row at position p gives the token at p + 1, so the last token needs no row.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include "cache/page_table.h"
#include "executor/job.h"
#include "runtime/step_plan.h"

namespace bolide {

struct Sequence {
  static constexpr int kNoSlot = -1;

  Sequence(Job&& submitted, PagePool& pool);

  int length() const { return static_cast<int>(tokens.size()); }
  bool is_complete() const { return reported == max_length; }
  bool needs_rows() const { return computed < max_length - 1; }
  // The tokens whose rows give no result that is still owed.
  std::span<const Token> skippable() const { return std::span(tokens).first(reported - 1); }
  // The tokens that the host knows and that submitted steps put into the cache.
  std::span<const Token> cached() const { return std::span(tokens).first(std::min(computed, length())); }

  // Adds as many rows as are known and fit, which is at least one. The table has their pages.
  void add_rows(StepPlan& plan, int row_room, int output_room);
  // Takes the answer to its oldest open choice. Returns true for an end-of-sequence token.
  bool accept(const Chosen& chosen, std::span<const float> logits, Report& report);

  std::vector<Token> tokens;
  int prompt_length;
  int max_length;
  int reported;  // The position of the next Result's token.
  int computed = 0;
  int slot = kNoSlot;
  int cached_tokens = 0;
  std::int64_t first_step = 0;  // Since it was last admitted.
  bool has_started = false;
  bool has_borrowed = false;  // Whether its first pages came from the prefix index.
  bool may_borrow = true;
  PageTable table;
  Job job;  // Without its prompt.
};

}  // namespace bolide
