// Scheduler::schedule. All preemption comes before any row is added, since a row's pages must stay its own.
#include <algorithm>
#include <iterator>

#include "executor/scheduler.h"

namespace bolide {
namespace {

// Waiting sequences that one step looks past, because another is computing their prefix.
constexpr int kMostPassed = 256;
// Sequences that one step admits or preempts for priority, since each of them takes a survey.
constexpr int kMostDisplaced = 32;

}  // namespace

bool Scheduler::schedule(StepPlan& plan, Claims& claims) {
  plan.clear();
  plan.later_pages.resize(store_.groups() - 1);
  claims.slots.clear();
  claims.guided.clear();
  store_.begin_step();
  Draft draft{plan, claims, StepBudget(cost_, margin_.taken_from(policies_.budget), limits_.rows)};

  const std::int64_t preemptions_before = totals_.preemptions;
  make_room_for_rows();
  draft.may_admit = totals_.preemptions == preemptions_before;
  if (policies_.capacity == CapacityPolicy::fill) make_room_for_priority();

  std::vector<Position> begun;
  for (Position sequence = running_.begin(); sequence != running_.end(); ++sequence) {
    if (!sequence->needs_rows() || sequence->awaits_host() || sequence->awaits_mask()) continue;
    if (sequence->is_stream() && !sequence->table.is_arriving()) {
      draft.budget.add_stream(sequence->cache_position());
      add_rows(draft, *sequence, 1);
    } else {
      begun.push_back(sequence);
    }
  }
  add_prompts(draft, begun);
  store_.end_step();
  if (plan.tokens.empty()) return false;

  claims.logit_rows = plan.result_rows;
  claims.work = draft.budget.work();
  claims.stats = {.index = totals_.steps++,
                  .sequences = static_cast<int>(plan.spans.size()),
                  .rows = static_cast<int>(plan.tokens.size()),
                  .prompt_rows = draft.budget.prompt_rows(),
                  .predicted_seconds = cost_.seconds(claims.work)};
  return true;
}

Scheduler::Position Scheduler::last_running() {
  return std::ranges::max_element(running_, std::less(), &Sequence::rank);
}

// Gives each running sequence the page for its next row.
void Scheduler::make_room_for_rows() {
  const auto is_at_end = [&](const Sequence& sequence) {
    return sequence.cache_position() >= sequence.table.size() * store_.options().page_size;
  };
  std::vector<int> lacking;
  for (Sequence& sequence : running_) {
    // Before its new rows are added, since no other span of this step may read what they write.
    sequence.table.advance(sequence.cached());
    sequence.written = sequence.computed;
    if ((is_at_end(sequence) && sequence.needs_rows()) || sequence.must_roll()) lacking.push_back(sequence.slot);
  }
  for (const int slot : lacking) {
    if (by_slot_[slot] && (*by_slot_[slot])->must_roll()) roll(slot);
    if (by_slot_[slot] && !is_at_end(**by_slot_[slot])) continue;
    while (by_slot_[slot] && spare_pages() <= 0) preempt(last_running());
    if (const std::optional<Position> sequence = by_slot_[slot]) grow(**sequence, (*sequence)->table.size() + 1);
  }
}

void Scheduler::roll(int slot) {
  const int sink_pages = store_.pages_for((*by_slot_[slot])->job.rolling.sinks);
  while (by_slot_[slot] && spare_pages() < (*by_slot_[slot])->table.pages_to_roll(sink_pages)) preempt(last_running());
  if (!by_slot_[slot]) return;
  Sequence& sequence = **by_slot_[slot];
  table_entries_ -= sequence.table.entries();
  sequence.table.roll(store_.pages_for(Rolling::kHop), sink_pages);
  table_entries_ += sequence.table.entries();
  sequence.dropped += Rolling::kHop;
  sequence.moves_sinks = true;
}

// Admits waiting sequences in place of running ones of lower priority, but no faster than their prompts can be served.
void Scheduler::make_room_for_priority() {
  const auto outranks_one = [&] {
    return !waiting_.empty() && std::ranges::any_of(running_, [&, first = waiting_.front()](const Sequence& other) {
      return other.rank.priority < first->rank.priority;
    });
  };
  for (int turn = 0; turn < kMostDisplaced && outranks_one(); ++turn) {
    const Position first = waiting_.front();
    if (awaits_elder(*first)) return;
    std::int64_t rows_before = 0;
    for (Sequence& other : running_) {
      if (other.is_stream() || !other.needs_rows() || first->rank < other.rank) continue;
      if (first->shares_next_page_of(other)) return;
      rows_before += other.length() - other.computed;
    }
    if (rows_before >= limits_.rows) return;
    capacity_.survey(running_);
    if (!admit(first)) preempt(last_running());
  }
}

void Scheduler::add_prompts(Draft& draft, std::vector<Position>& begun) {
  std::ranges::sort(begun, std::less(), [](Position sequence) { return sequence->rank; });
  std::ranges::copy_if(begun, std::back_inserter(draft.prompts), [](Position other) { return other->fills_a_page(); });
  std::optional<Position> arriving;
  auto next_begun = begun.begin();
  auto next_waiting = waiting_.order().begin();
  for (int passed = 0; draft.budget.room(0) > 0 && std::ssize(draft.plan.choices) < limits_.outputs;) {
    draft.may_admit &= next_waiting != waiting_.order().end() && !free_slots_.empty() && passed < kMostPassed;
    const bool has_begun = next_begun != begun.end() && !(draft.may_admit && next_waiting->first < (*next_begun)->rank);
    if (!has_begun && !draft.may_admit) break;
    const Position sequence = has_begun ? *next_begun++ : next_waiting++->second;

    if (!has_begun) {
      if (awaits_elder(*sequence) || awaits_prefix(draft, *sequence)) {
        ++passed;
        continue;
      }
      if (!std::exchange(draft.is_surveyed, true)) capacity_.survey(running_);
      // None passes one that does not fit, which could otherwise wait for ever.
      draft.may_admit = admit(sequence);
      if (!draft.may_admit) continue;
      if (sequence->fills_a_page()) draft.prompts.push_back(sequence);
    }
    if (sequence->table.is_arriving()) {
      if (!arriving) arriving = sequence;
    } else if (!add_chunk(draft, *sequence)) {
      break;
    }
  }
  // With nothing else to do, the device may as well wait for the pages.
  if (arriving && draft.plan.tokens.empty()) add_chunk(draft, **arriving);
}

bool Scheduler::awaits_prefix(const Draft& draft, Sequence& sequence) {
  return std::ranges::any_of(draft.prompts, [&](Position other) {
    return other->rank.priority >= sequence.rank.priority && sequence.shares_next_page_of(*other);
  });
}

// Returns false if the step's budget is spent.
bool Scheduler::add_chunk(Draft& draft, Sequence& sequence) {
  const int position = sequence.cache_position(), room = draft.budget.room(position);
  if (room == 0) return false;
  const int rows = std::min({room, sequence.next_rows(limits_.outputs - static_cast<int>(draft.plan.choices.size())),
                             (sequence.table.size() + spare_pages()) * store_.options().page_size - position});
  grow(sequence, store_.pages_for(position + rows));
  add_rows(draft, sequence, rows);
  draft.budget.add_chunk(position, rows);
  return rows < room;
}

void Scheduler::add_rows(Draft& draft, Sequence& sequence, int rows) {
  sequence.table.prepare_for_rows();
  sequence.add_rows(draft.plan, rows, records_);
  draft.claims.slots.resize(draft.plan.choices.size(), sequence.slot);
  if (sequence.guide && sequence.computed >= sequence.length()) {
    draft.claims.guided.push_back({static_cast<int>(draft.plan.choices.size()) - 1, sequence.guide});
  }
}

}  // namespace bolide
