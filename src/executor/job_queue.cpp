#include "executor/job_queue.h"

#include <algorithm>

namespace bolide {
namespace {

constexpr double kImpliedSeconds = 60;
// A prompt lets cheaper ones pass for up to this many times its own cost.
constexpr double kPatience = 16;

}  // namespace

Rank rank_of(const Job& job, double prompt_seconds) {
  return {.priority = job.priority,
          .due = job.arrival + std::min(job.time_limit, kImpliedSeconds + kPatience * prompt_seconds),
          .id = job.id};
}

void JobQueue::enter(std::list<Sequence>& from, Position sequence) {
  sequences_.splice(sequences_.end(), from, sequence);
  order_.emplace(sequence->rank, sequence);
}

void JobQueue::leave(std::list<Sequence>& to, Position sequence) {
  order_.erase(sequence->rank);
  to.splice(to.end(), sequences_, sequence);
}

}  // namespace bolide
