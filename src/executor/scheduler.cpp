// The life of a sequence. Putting a step together is in scheduler_step.cpp, and forks are in scheduler_forks.cpp.
#include "executor/scheduler.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/error.h"

namespace bolide {

Scheduler::Scheduler(const StepLimits& limits, StoreOptions store, const Policies& policies, RecordStore* records)
    : limits_(limits),
      policies_(policies),
      records_(records),
      store_(std::move(store)),
      capacity_(policies.capacity, store_, limits.pages),
      cost_(policies.cost),
      by_slot_(limits.spans) {
  for (int slot = limits.spans; slot-- > 0;) free_slots_.push_back(slot);
}

std::int64_t Scheduler::longest_sequence(int beams, int prompt_length) const {
  int pages = limits_.pages / beams;
  for (int group = 0; group < store_.groups(); ++group) {
    const int pool = store_.options().groups[group].pages;
    // A window moves past the prompt, and past a page that a fork still holds for its copy.
    const bool has_window = store_.options().groups[group].window > 0;
    const int shared = has_window ? 0 : std::min(prompt_length / store_.options().page_size, pool);
    const int each = std::max(shared + (pool - shared) / beams - (has_window && beams > 1), 0);
    if (store_.pages_in_view(group, pages) > each) pages = each;
  }
  return std::int64_t{pages} * store_.options().page_size;
}

EngineStats Scheduler::stats() const {
  EngineStats stats = totals_;
  stats.waiting = waiting_.size() + held_.size();
  stats.running = std::ssize(by_id_) - stats.waiting;
  const std::int64_t page_size = store_.options().page_size;
  for (int group = 0; group < store_.groups(); ++group) {
    stats.kv_tokens_in_use = std::max(stats.kv_tokens_in_use, store_.pool(group).held() * page_size);
    stats.kv_tokens_cached = std::max(stats.kv_tokens_cached, store_.pool(group).idle() * page_size);
  }
  if (const HostTier* host = store_.host()) {
    stats.host_cache_bytes = host->bytes();
    stats.offloaded_tokens = host->saved_tokens();
    stats.restored_tokens = host->loaded_tokens();
  }
  return stats;
}

std::optional<int> Scheduler::lowest_priority() const {
  return waiting_.empty() ? std::nullopt : std::optional(waiting_.back()->rank.priority);
}

std::optional<double> Scheduler::next_deadline() const {
  return deadlines_.empty() ? std::nullopt : std::optional(deadlines_.begin()->first);
}

void Scheduler::set_time(double now) {
  now_ = now;
  while (!deadlines_.empty() && deadlines_.begin()->first <= now) {
    ++totals_.timeouts;
    end(by_id_.at(deadlines_.begin()->second), FinishReason::timed_out);
  }
}

void Scheduler::add(Job job) {
  std::list<Sequence> arrived;
  const Position sequence = arrived.emplace(arrived.end(), std::move(job), store_);
  const int cached = sequence->find_prefix().pages * store_.options().page_size;
  sequence->rank = rank_of(sequence->job, cost_.seconds(cost_.span(cached, sequence->length() - cached)));
  sequence->awaits_adapter = sequence->job.adapter != nullptr;
  (sequence->awaits_adapter ? held_ : waiting_).enter(arrived, sequence);
  by_id_.emplace(sequence->job.id, sequence);
  if (sequence->job.family) families_.emplace(*sequence->job.family, sequence->job.id);
  if (std::isfinite(sequence->job.time_limit)) deadlines_.emplace(sequence->job.deadline(), sequence->job.id);
  if (sequence->is_complete()) return end(sequence, FinishReason::length);
  if (sequence->awaits_adapter) release_if_settled(sequence);
}

void Scheduler::notice_adapters() {
  for (auto next = held_.order().begin(); next != held_.order().end();) release_if_settled(next++->second);
}

void Scheduler::release_if_settled(Position sequence) {
  const AdapterClaim& claim = *sequence->job.adapter;
  if (!claim.is_settled()) return;
  if (claim.error()) return end(sequence, FinishReason::error, claim.error());
  std::list<Sequence> released;
  held_.leave(released, sequence);
  sequence->awaits_adapter = false;
  waiting_.enter(released, sequence);
}

void Scheduler::cancel(RequestId id) {
  if (const auto found = by_id_.find(id); found != by_id_.end()) end(found->second, FinishReason::cancelled);
  for (auto next = families_.lower_bound({id, 0}); next != families_.end() && next->first == id;) {
    end(by_id_.at(next++->second), FinishReason::cancelled);
  }
}

void Scheduler::shed(const Error& error) {
  if (!waiting_.empty() && !waiting_.back()->has_started) end(waiting_.back(), FinishReason::error, error);
}

void Scheduler::end_all(FinishReason reason, const std::optional<Error>& error) {
  while (!running_.empty()) end(running_.begin(), reason, error);
  while (!waiting_.empty()) end(waiting_.front(), reason, error);
  while (!held_.empty()) end(held_.front(), reason, error);
}

void Scheduler::grow(Sequence& sequence, int pages) {
  table_entries_ += std::max(pages - sequence.table.size(), 0);
  sequence.table.grow_to(pages);
}

// Returns false if there is no room. The running sequences have been surveyed.
bool Scheduler::admit(Position sequence) {
  if (std::ssize(free_slots_) < sequence->width()) return false;
  const int page_size = store_.options().page_size, last = sequence->prompt_length - 1;
  const Sequence* elder = elder_of(*sequence);
  const bool forks = elder && elder->written >= last && elder->table.can_fork(last);
  const Hit hit = forks ? Hit{.pages = last / page_size, .shared = last / page_size} : sequence->find_prefix();
  if (!capacity_.reserve(*sequence, hit)) return false;

  if (forks) {
    fork(*sequence, *elder, last);
  } else {
    sequence->stats.restored_tokens += sequence->table.borrow(hit);
    table_entries_ += hit.pages;
    sequence->computed = hit.pages * page_size;
  }
  grow(*sequence, hit.pages + 1);
  if (!std::exchange(sequence->has_started, true)) {
    sequence->cached_tokens = std::max(sequence->computed - sequence->job.virtual_tokens(), 0);
    sequence->stats.queue_seconds = now_ - sequence->job.arrival;
    totals_.prompt_tokens += sequence->prompt_length - sequence->job.virtual_tokens();
    totals_.cached_tokens += sequence->cached_tokens;
  }
  sequence->has_borrowed = sequence->computed > 0;
  give_slot(sequence);
  waiting_.leave(running_, sequence);
  add_followers(*sequence);
  return true;
}

void Scheduler::give_slot(Position sequence) {
  sequence->first_step = totals_.steps;
  sequence->slot = free_slots_.back();
  free_slots_.pop_back();
  by_slot_[sequence->slot] = sequence;
}

void Scheduler::drop_pages(Sequence& sequence) {
  sequence.table.advance(sequence.cached());
  table_entries_ -= sequence.table.entries();
  sequence.table.release();
  sequence.record = {};
  sequence.computed = sequence.written = sequence.dropped = 0;
  sequence.moves_sinks = false;
}

// The slot and the pages can be given out at once: a step in flight is done with them before the next one starts.
void Scheduler::vacate(Sequence& sequence) {
  if (sequence.slot == Sequence::kNoSlot) return;
  for (const int slot : std::exchange(sequence.follower_slots, {})) {
    const Position follower = *by_slot_[slot];
    vacate(*follower);
    running_.erase(follower);
  }
  drop_pages(sequence);
  by_slot_[sequence.slot].reset();
  free_slots_.push_back(std::exchange(sequence.slot, Sequence::kNoSlot));
}

void Scheduler::requeue(Position sequence) {
  vacate(*sequence);
  if (sequence->search) sequence->return_to_trunk();
  waiting_.enter(running_, sequence);
}

// Its full pages stay cached, on the device or the host, so it may not have to compute them again.
void Scheduler::preempt(Position sequence) {
  sequence = leader_of(sequence);
  ++totals_.preemptions;
  ++sequence->stats.preemptions;
  requeue(sequence);
}

void Scheduler::end(Position sequence, FinishReason reason, std::optional<Error> error) {
  sequence = leader_of(sequence);
  if (sequence->slot == Sequence::kNoSlot) (sequence->awaits_adapter ? held_ : waiting_).leave(running_, sequence);
  if (!sequence->has_started) sequence->stats.queue_seconds = std::max(now_ - sequence->job.arrival, 0.0);
  vacate(*sequence);
  capacity_.learn(*sequence);
  Ending ending{.recipient = std::move(sequence->job.recipient),
                .reason = reason,
                .error = std::move(error),
                .prompt_length = sequence->prompt_length - sequence->job.virtual_tokens(),
                .stats = sequence->stats};
  sequence->search ? report_hypotheses(*sequence, std::move(ending)) : report_.endings.push_back(std::move(ending));
  if (sequence->job.family) families_.erase({*sequence->job.family, sequence->job.id});
  deadlines_.erase({sequence->job.deadline(), sequence->job.id});
  by_id_.erase(sequence->job.id);
  running_.erase(sequence);
}

void Scheduler::take_back_unmasked(Claims& claims) {
  for (const GuidedChoice& guided : std::exchange(claims.guided, {})) {
    if (guided.has_mask) continue;
    const std::optional<Position> holder = by_slot_[std::exchange(claims.slots[guided.choice], Sequence::kNoSlot)];
    if (!holder) continue;
    --(*holder)->computed;
    guided.guide->miss();
    if (guided.failure) end(*holder, FinishReason::error, guided.failure);
  }
}

void Scheduler::commit(const Claims& claims, const StepOutcome& outcome) {
  cost_.learn(claims.work, claims.stats.seconds);
  margin_.learn(claims.stats);
  ++totals_.progress;
  totals_.rows += claims.stats.rows;
  totals_.step_seconds += claims.stats.seconds;
  totals_.host_seconds += claims.stats.host_seconds;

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
    if (claims.slots[i] == Sequence::kNoSlot) continue;
    const std::optional<Position> holder = by_slot_[claims.slots[i]];
    if (!holder || (*holder)->first_step > claims.stats.index) continue;
    const Position sequence = *holder;
    Chosen chosen = outcome.chosen[i];
    if (sequence->record.is_denied() && sequence->search && std::ssize(running_) == sequence->width()) {
      end(sequence, FinishReason::error,
          Error(ErrorCode::out_of_memory,
                fmt::format("the device has no room for the penalties and bans of {} beams", sequence->width())));
    } else if (sequence->record.is_denied()) {
      preempt(sequence);
    } else if (chosen.token == Chosen::kNotFinite) {
      reject_logits(sequence);
    } else if (wants_logits && own_logits.empty()) {
      end(sequence, FinishReason::error,
          Error(ErrorCode::out_of_memory,
                fmt::format("the host has no memory for the logits of {} tokens", claims.logit_rows.size())));
    } else if (sequence->search && sequence->reported >= sequence->prompt_length) {
      take_offer(sequence, chosen, own_logits);
    } else if (sequence->review(chosen, own_logits); sequence->failure) {
      end(sequence, FinishReason::error, sequence->failure);
    } else {
      if (sequence->reported == sequence->prompt_length) {
        sequence->stats.first_token_seconds = now_ - sequence->job.arrival;
      }
      totals_.output_tokens += sequence->reported >= sequence->prompt_length;
      if (sequence->accept(chosen, own_logits, report_)) {
        end(sequence, FinishReason::end_of_sequence);
      } else if (sequence->is_complete()) {
        end(sequence, FinishReason::length);
      }
    }
  }
}

// An overflow can spread to the earlier tokens of its chunk, and pages are shared before their logits have been seen.
// So none of these pages stays in the index, and a sequence that borrowed some gets a second try on pages of its own.
void Scheduler::reject_logits(Position sequence) {
  const int position = sequence->reported;
  sequence = leader_of(sequence);
  for (Sequence* member : team_of(*sequence)) {
    member->table.withdraw();
    member->computed = 0;
  }
  if (sequence->has_borrowed) {
    sequence->may_borrow = false;
    sequence->cached_tokens = 0;
    return requeue(sequence);
  }
  end(sequence, FinishReason::error,
      Error(ErrorCode::numeric,
            fmt::format("the model's logits for the token at position {} are not finite", position)));
}

}  // namespace bolide
