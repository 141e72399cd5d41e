#include "executor/scheduler.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "core/error.h"

namespace bolide {
namespace {

// A sequence is admitted only if every running one could then grow by this many tokens, or in a small pool by this
// share of it. Otherwise a full pool would admit, preempt and recompute the same sequence again and again.
constexpr int kHeadroomTokens = 256;
constexpr int kHeadroomShare = 16;

}  // namespace

Scheduler::Scheduler(const StepLimits& limits, const PoolOptions& pool)
    : limits_(limits),
      pool_(pool),
      headroom_(static_cast<int>(
          std::min<std::int64_t>(kHeadroomTokens, std::int64_t{pool.pages} * pool.page_size / kHeadroomShare))),
      by_slot_(limits.spans) {
  for (int slot = limits.spans; slot-- > 0;) free_slots_.push_back(slot);
}

EngineStats Scheduler::stats() const {
  return {.waiting = std::ssize(waiting_),
          .running = std::ssize(running_),
          .kv_tokens_in_use = std::int64_t{pool_.held()} * pool_.options().page_size,
          .steps = steps_,
          .preemptions = preemptions_};
}

void Scheduler::add(Job job) {
  const Position sequence = waiting_.emplace(waiting_.end(), std::move(job), pool_);
  by_id_.emplace(sequence->job.id, sequence);
  if (sequence->is_complete()) end(sequence, FinishReason::length);
}

void Scheduler::cancel(RequestId id) {
  if (const auto found = by_id_.find(id); found != by_id_.end()) end(found->second, FinishReason::cancelled);
}

void Scheduler::end_all(FinishReason reason, const std::optional<Error>& error) {
  while (!running_.empty()) end(running_.begin(), reason, error);
  while (!waiting_.empty()) end(waiting_.begin(), reason, error);
}

bool Scheduler::schedule(StepPlan& plan, Claims& claims) {
  plan.clear();
  claims.step = steps_;
  claims.slots.clear();
  const std::int64_t preemptions_before = preemptions_;
  for (Position sequence = running_.begin(); sequence != running_.end(); ++sequence) {
    // Before its new rows are added, since no other span of this step may read what they write.
    sequence->table.publish(sequence->cached());
    if (!sequence->needs_rows()) continue;
    if (!make_room_for_row(sequence)) break;
    add_rows(*sequence, plan, claims);
  }
  if (preemptions_ == preemptions_before) admit(plan, claims);
  if (plan.tokens.empty()) return false;
  claims.logit_rows = plan.result_rows;
  ++steps_;
  return true;
}

void Scheduler::add_rows(Sequence& sequence, StepPlan& plan, Claims& claims) {
  sequence.add_rows(plan, limits_.rows - static_cast<int>(plan.tokens.size()),
                    limits_.outputs - static_cast<int>(plan.choices.size()));
  claims.slots.resize(plan.choices.size(), sequence.slot);
}

// Returns false if the sequence itself, being the newest, had to go.
bool Scheduler::make_room_for_row(Position sequence) {
  if (sequence->computed < sequence->table.size() * pool_.options().page_size) return true;
  while (spare_pages() == 0) {
    const Position newest = std::prev(running_.end());
    ++preemptions_;
    requeue(newest);
    if (newest == sequence) return false;
  }
  grow(*sequence, sequence->table.size() + 1);
  return true;
}

void Scheduler::grow(Sequence& sequence, int pages) {
  table_entries_ += pages - sequence.table.size();
  sequence.table.grow_to(pages);
}

int Scheduler::expected_growth(const Sequence& sequence) const {
  const int tokens = std::min(sequence.length() + headroom_, sequence.max_length - 1);
  return std::max(pages_for(tokens) - sequence.table.size(), 0);
}

void Scheduler::admit(StepPlan& plan, Claims& claims) {
  const auto has_room = [&] {
    return !waiting_.empty() && !free_slots_.empty() && std::ssize(plan.tokens) < limits_.rows &&
           std::ssize(plan.choices) < limits_.outputs;
  };
  if (!has_room()) return;
  int promised = 0;
  for (const Sequence& sequence : running_) promised += expected_growth(sequence);

  while (has_room()) {
    const Position sequence = waiting_.begin();
    const int hit = sequence->may_borrow ? sequence->table.match(sequence->skippable()) : 0;
    table_entries_ += sequence->table.size();
    if (promised + expected_growth(*sequence) > spare_pages()) return vacate(*sequence);

    grow(*sequence, pages_for(std::min(sequence->length(), sequence->max_length - 1)));
    promised += expected_growth(*sequence);
    if (!sequence->has_started) sequence->cached_tokens = hit;
    sequence->has_started = true;
    sequence->has_borrowed = hit > 0;
    sequence->computed = hit;
    sequence->first_step = steps_;
    sequence->slot = free_slots_.back();
    free_slots_.pop_back();
    by_slot_[sequence->slot] = sequence;
    running_.splice(running_.end(), waiting_, sequence);
    add_rows(*sequence, plan, claims);
  }
}

// The slot and the pages can be given out at once: a step in flight is done with them before the next one starts.
void Scheduler::vacate(Sequence& sequence) {
  sequence.table.publish(sequence.cached());
  table_entries_ -= sequence.table.size();
  sequence.table.release();
  sequence.computed = 0;
  if (sequence.slot == Sequence::kNoSlot) return;
  by_slot_[sequence.slot].reset();
  free_slots_.push_back(std::exchange(sequence.slot, Sequence::kNoSlot));
}

void Scheduler::requeue(Position sequence) {
  vacate(*sequence);
  waiting_.splice(waiting_.begin(), running_, sequence);
}

void Scheduler::end(Position sequence, FinishReason reason, std::optional<Error> error) {
  std::list<Sequence>& list = sequence->slot == Sequence::kNoSlot ? waiting_ : running_;
  vacate(*sequence);
  report_.endings.push_back({std::move(sequence->job.recipient), reason, std::move(error), sequence->prompt_length});
  by_id_.erase(sequence->job.id);
  list.erase(sequence);
}

void Scheduler::commit(const Claims& claims, const StepOutcome& outcome) {
  const std::span<const std::byte> bytes = outcome.results.empty() ? std::span<const std::byte>() : outcome.results[0];
  const std::size_t width = bytes.size() / sizeof(float) / std::max<std::size_t>(claims.logit_rows.size(), 1);
  const auto* logits = reinterpret_cast<const float*>(bytes.data());
  auto logit_row = claims.logit_rows.begin();
  report_.results.reserve(claims.slots.size());

  for (std::size_t i = 0; i < claims.slots.size(); ++i) {
    const bool wants_logits = logit_row != claims.logit_rows.end() && std::cmp_equal(*logit_row, i);
    const std::span<const float> own_logits(logits, wants_logits ? width : 0);
    logit_row += wants_logits;
    logits += own_logits.size();
    const std::optional<Position> holder = by_slot_[claims.slots[i]];
    if (!holder || (*holder)->first_step > claims.step) continue;
    const Position sequence = *holder;
    if (outcome.chosen[i].token == Chosen::kNotFinite) {
      reject_logits(sequence);
    } else if (wants_logits && own_logits.empty()) {
      end(sequence, FinishReason::error,
          Error(ErrorCode::out_of_memory,
                fmt::format("the host has no memory for the logits of {} tokens", claims.logit_rows.size())));
    } else if (sequence->accept(outcome.chosen[i], own_logits, report_)) {
      end(sequence, FinishReason::end_of_sequence);
    } else if (sequence->is_complete()) {
      end(sequence, FinishReason::length);
    }
  }
}

// An overflow can spread to the earlier tokens of its chunk, and pages are shared before their logits have been seen.
// So none of these pages stays in the index, and a sequence that borrowed some gets a second try on pages of its own.
void Scheduler::reject_logits(Position sequence) {
  sequence->table.withdraw();
  sequence->computed = 0;
  if (sequence->has_borrowed) {
    sequence->may_borrow = false;
    sequence->cached_tokens = 0;
    return requeue(sequence);
  }
  end(sequence, FinishReason::error,
      Error(ErrorCode::numeric,
            fmt::format("the model's logits for the token at position {} are not finite", sequence->reported)));
}

}  // namespace bolide
