// The rules of beam search, which are transformers'. It knows tokens and scores, and nothing of pages or steps.
//
// Each live beam offers its best continuations. Of the best of them all, those that end the output and rank within the
// width become hypotheses, and the first `width` others are the next beams.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "executor/guide.h"
#include "executor/job.h"

namespace bolide {

struct SearchOptions {
  int width = 1;
  int vocabulary = 0;
  double length_penalty = 1;
  BeamSearch::Stopping stopping = BeamSearch::Stopping::when_unlikely_to_improve;
  double diversity = 0;  // Times the rank of its beam, is added to what a continuation is ranked by.
  // Whether an output has just completed a stop string or sequence. May be empty.
  std::function<bool(std::span<const Token>)> is_stopped;
};

struct Continuation {
  Token token = 0;
  float gain = 0;     // Its log-probability after the request's controls.
  float logprob = 0;  // The model's own.
};

struct Offer {
  std::vector<Continuation> continuations;
  std::shared_ptr<const Scores> scores;  // If the job reports any.
};

struct Beam {
  struct Note {
    float logprob = 0;
    std::shared_ptr<const Scores> scores;
  };

  std::vector<Token> tokens;  // Without the prompt.
  std::vector<Note> notes;    // For each token, if the job reports scores.
  double sum = 0;
  int parent = 0;                // Among the beams before.
  std::shared_ptr<Guide> guide;  // While it is live, if the job has a constraint.
  double score = 0;              // These two are for a hypothesis.
  FinishReason reason = FinishReason::length;
};

class Search {
 public:
  Search(const Job& job, std::shared_ptr<Guide> guide);

  int width() const { return options_->width; }
  // How many continuations a beam should offer.
  int offer_size() const;
  // The best first, all of one length. None once the search is over.
  std::span<const Beam> live() const { return live_; }
  // The tokens that all live beams begin with, short of their last.
  std::span<const Token> trunk() const;

  // Returns true if it was the last offer, and there are new beams. Fails if the search ends without a hypothesis.
  bool take(int beam, Offer offer);
  void forget_offers() { offers_.assign(live_.size(), std::nullopt); }
  // The hypotheses, the best first. Beams that are still live count as such.
  std::vector<Beam> conclude();

 private:
  int breadth() const;
  double score_of(double sum, std::size_t length) const;
  std::optional<FinishReason> ending_of(const Beam& beam) const;
  void advance();
  void add_hypothesis(Beam beam);
  bool is_settled() const;

  std::shared_ptr<const SearchOptions> options_;
  std::span<const Token> end_tokens_;
  int max_tokens_;
  std::vector<Beam> live_;
  std::vector<std::optional<Offer>> offers_;
  std::vector<Beam> hypotheses_;  // The best first.
};

}  // namespace bolide
