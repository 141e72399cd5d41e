#include "executor/search.h"

#include <algorithm>
#include <cmath>
#include <tuple>
#include <utility>

#include "core/error.h"

namespace bolide {
namespace {

struct Contender {
  bool operator<(const Contender& other) const {
    return std::tuple(other.merit, parent, next.token) < std::tuple(merit, other.parent, other.next.token);
  }

  double merit;
  int parent;
  Continuation next;
};

}  // namespace

Search::Search(const Job& job, std::shared_ptr<Guide> guide)
    : options_(job.search), end_tokens_(job.end_tokens), max_tokens_(job.max_tokens), live_(1), offers_(1) {
  live_.front().guide = std::move(guide);
}

// The continuations that a round looks at: enough that `width` go on even if every beam could end.
int Search::breadth() const { return std::max(2, 1 + static_cast<int>(end_tokens_.size())) * width(); }

int Search::offer_size() const {
  const int needed = options_->is_stopped ? breadth() : width() + static_cast<int>(end_tokens_.size());
  return std::min(needed, options_->vocabulary);
}

std::span<const Token> Search::trunk() const {
  std::span<const Token> common = live_.front().tokens;
  if (!common.empty()) common = common.first(common.size() - 1);
  for (const Beam& beam : live_) common = {common.begin(), std::ranges::mismatch(common, beam.tokens).in1};
  return common;
}

double Search::score_of(double sum, std::size_t length) const {
  return sum / std::pow(static_cast<double>(length), options_->length_penalty);
}

std::optional<FinishReason> Search::ending_of(const Beam& beam) const {
  if (std::ranges::count(end_tokens_, beam.tokens.back()) > 0) return FinishReason::end_of_sequence;
  if (options_->is_stopped && options_->is_stopped(beam.tokens)) return FinishReason::stop_string;
  if (std::ssize(beam.tokens) == max_tokens_) return FinishReason::length;
  return std::nullopt;
}

bool Search::take(int beam, Offer offer) {
  offers_[beam] = std::move(offer);
  if (!std::ranges::all_of(offers_, [](const std::optional<Offer>& each) { return each.has_value(); })) return false;
  const std::size_t length = live_.front().tokens.size();
  advance();
  if (live_.empty() && hypotheses_.empty()) {
    fail(ErrorCode::invalid_argument, "the request bans every token after {} tokens of output", length);
  }
  if (is_settled()) live_.clear();
  forget_offers();
  return true;
}

void Search::advance() {
  std::vector<Contender> contenders;
  for (int parent = 0; parent < std::ssize(live_); ++parent) {
    for (const Continuation& next : offers_[parent]->continuations) {
      contenders.push_back({live_[parent].sum + next.gain + options_->diversity * parent, parent, next});
    }
  }
  const int count = std::min(breadth(), static_cast<int>(contenders.size()));
  std::partial_sort(contenders.begin(), contenders.begin() + count, contenders.end());

  std::vector<Beam> beams;
  for (int rank = 0; rank < count && std::ssize(beams) < width(); ++rank) {
    const auto& [merit, parent, next] = contenders[rank];
    Beam beam = live_[parent];
    beam.parent = parent;
    beam.sum += next.gain;
    beam.tokens.push_back(next.token);
    if (const auto& scores = offers_[parent]->scores) beam.notes.push_back({next.logprob, scores});
    if (const std::optional<FinishReason> reason = ending_of(beam)) {
      beam.reason = *reason;
      if (rank < width()) add_hypothesis(std::move(beam));
    } else {
      if (beam.guide) beam.guide = beam.guide->after(next.token);
      beams.push_back(std::move(beam));
    }
  }
  live_ = std::move(beams);
}

void Search::add_hypothesis(Beam beam) {
  beam.score = score_of(beam.sum, beam.tokens.size());
  beam.guide = nullptr;
  const auto place = std::ranges::upper_bound(hypotheses_, beam.score, std::greater(), &Beam::score);
  hypotheses_.insert(place, std::move(beam));
  if (std::ssize(hypotheses_) > width()) hypotheses_.pop_back();
}

bool Search::is_settled() const {
  using enum BeamSearch::Stopping;
  if (live_.empty() || std::ssize(hypotheses_) < width()) return false;
  if (options_->stopping == at_once) return true;
  const bool may_gain_by_length = options_->stopping == when_unable_to_improve && options_->length_penalty > 0;
  const Beam& best = *std::ranges::max_element(live_, std::less(), &Beam::sum);
  return score_of(best.sum, may_gain_by_length ? max_tokens_ : best.tokens.size()) <= hypotheses_.back().score;
}

std::vector<Beam> Search::conclude() {
  for (Beam& beam : std::exchange(live_, {})) {
    if (!beam.tokens.empty()) add_hypothesis(std::move(beam));
  }
  return std::move(hypotheses_);
}

}  // namespace bolide
