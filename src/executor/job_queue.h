// The order in which sequences are served, and those that wait, in that order.
//
// Higher priorities come first, and within one the earliest due. A sequence is due at its deadline or at an implied
// one, whichever is sooner. The implied one lies further off for a costlier prompt, so a short prompt passes a long one
// that came just before it, but none is passed for ever.
#pragma once

#include <list>
#include <map>

#include "executor/sequence.h"

namespace bolide {

Rank rank_of(const Job& job, double prompt_seconds);

class JobQueue {
 public:
  using Position = std::list<Sequence>::iterator;
  using Order = std::map<Rank, Position>;

  bool empty() const { return order_.empty(); }
  std::int64_t size() const { return std::ssize(order_); }
  const Order& order() const { return order_; }
  Position front() const { return order_.begin()->second; }
  Position back() const { return order_.rbegin()->second; }

  // These two move a sequence from and to another list. Its rank stays the same while it is here.
  void enter(std::list<Sequence>& from, Position sequence);
  void leave(std::list<Sequence>& to, Position sequence);

 private:
  std::list<Sequence> sequences_;
  Order order_;
};

}  // namespace bolide
