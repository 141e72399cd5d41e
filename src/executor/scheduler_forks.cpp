// Sequences that start from another's pages: a request's later samples, and beams.
//
// A search runs as a leader, which stands for it in the queue, and a follower for each further beam. They take and lose
// their slots together, or two searches could each wait for the other's. After each round the sequences are dealt out
// anew: a beam's first child goes on in its place, and the other children fork into those of the beams that have died.
#include <algorithm>
#include <limits>
#include <utility>

#include "core/error.h"
#include "executor/scheduler.h"

namespace bolide {

// The first sample of its request, if that is running and can spare this one all of their prompt but the last token.
const Sequence* Scheduler::elder_of(const Sequence& sequence) const {
  if (!sequence.job.elder || !sequence.may_borrow) return nullptr;
  if (std::ssize(sequence.skippable()) != sequence.prompt_length - 1 || sequence.generated() > 0) return nullptr;
  const auto found = by_id_.find(*sequence.job.elder);
  return found != by_id_.end() && found->second->slot != Sequence::kNoSlot ? &*found->second : nullptr;
}

bool Scheduler::awaits_elder(const Sequence& sequence) const {
  const Sequence* elder = elder_of(sequence);
  return elder && elder->written < sequence.prompt_length - 1;
}

void Scheduler::fork(Sequence& child, const Sequence& parent, int position) {
  child.table.fork(parent.table, position);
  table_entries_ += child.table.size();
  child.computed = position;
}

Scheduler::Position Scheduler::leader_of(Position sequence) const {
  return sequence->search ? by_id_.at(sequence->job.id) : sequence;
}

std::vector<Sequence*> Scheduler::team_of(Sequence& leader) const {
  std::vector<Sequence*> team{&leader};
  for (const int slot : leader.follower_slots) team.push_back(&**by_slot_[slot]);
  return team;
}

void Scheduler::add_followers(Sequence& leader) {
  for (int count = 1; count < leader.width(); ++count) {
    Job job = leader.job;
    job.prompt.assign(leader.tokens.begin() + job.virtual_tokens(), leader.tokens.begin() + leader.prompt_length);
    job.recipient = nullptr;
    job.runners_up.clear();
    const Position follower = running_.emplace(running_.end(), std::move(job), store_);
    follower->search = leader.search;
    follower->beam = Sequence::kNoBeam;
    follower->rank = leader.rank;
    give_slot(follower);
    leader.follower_slots.push_back(follower->slot);
  }
}

void Scheduler::take_offer(Position sequence, const Chosen& chosen, std::span<const float> logits) {
  const Position leader = leader_of(sequence);
  if (sequence->beam != Sequence::kTrunk) {
    try {
      if (!leader->search->take(sequence->beam, sequence->offer(chosen, logits))) return;
    } catch (const Error& error) {
      return end(leader, FinishReason::error, error);
    }
    if (sequence->generated() == 0) leader->stats.first_token_seconds = now_ - leader->job.arrival;
    ++totals_.output_tokens;
  }
  leader->search->live().empty() ? end(leader, FinishReason::length) : deal_beams(*leader);
}

// Takes no page, so it cannot fail. A fork's own page comes with the next step, like any other.
void Scheduler::deal_beams(Sequence& leader) {
  const std::span<const Beam> beams = leader.search->live();
  const std::vector<Sequence*> team = team_of(leader);
  std::vector<Sequence*> parents(team.size(), &leader), unused;
  for (Sequence* member : team) {
    if (const int beam = std::exchange(member->beam, Sequence::kNoBeam); beam >= 0) parents[beam] = member;
  }
  for (int beam = 0; beam < std::ssize(beams); ++beam) {
    if (Sequence& parent = *parents[beams[beam].parent]; parent.beam == Sequence::kNoBeam) parent.beam = beam;
  }
  for (Sequence* member : team) {
    if (member->beam != Sequence::kNoBeam) continue;
    drop_pages(*member);
    unused.push_back(member);
  }
  for (int beam = 0; beam < std::ssize(beams); ++beam) {
    Sequence* const parent = parents[beams[beam].parent];
    Sequence* child = parent;
    if (parent->beam != beam) {
      child = unused.back();
      unused.pop_back();
      fork(*child, *parent, parent->computed);
    }
    child->follow(beam, beams[beam].tokens, beams[beam].guide);
  }
}

// `ending` is the job's. Each choice gets its tokens, and a copy of that.
void Scheduler::report_hypotheses(Sequence& leader, Ending ending) {
  const bool is_whole = leader.search->live().empty() && !ending.error;
  const std::vector<Beam> beams = ending.error ? std::vector<Beam>() : leader.search->conclude();
  std::vector<std::shared_ptr<Recipient>> recipients = std::move(leader.job.runners_up);
  recipients.insert(recipients.begin(), std::move(ending.recipient));
  for (std::size_t choice = 0; choice < recipients.size(); ++choice) {
    Ending& own = report_.endings.emplace_back(ending);
    own.recipient = std::move(recipients[choice]);
    if (choice > 0) own.prompt_length = 0;
    if (choice < beams.size()) {
      const Beam& beam = beams[choice];
      for (std::size_t i = 0; i < beam.tokens.size(); ++i) {
        const Beam::Note note = beam.notes.empty() ? Beam::Note() : beam.notes[i];
        report_.add(leader.result_of(own.recipient.get(), beam.tokens[i], note.logprob, /*is_generated=*/true),
                    note.scores ? std::optional(*note.scores) : std::nullopt);
      }
      if (is_whole) own.reason = beam.reason;
      own.score = static_cast<float>(std::max<double>(beam.score, std::numeric_limits<float>::lowest()));
    } else if (is_whole) {
      own.reason = FinishReason::error;
      own.error.emplace(ErrorCode::invalid_argument,
                        fmt::format("n is {}, but the request's format, bans and stops let beam search find only {}",
                                    recipients.size(), beams.size()));
    }
  }
}

}  // namespace bolide
