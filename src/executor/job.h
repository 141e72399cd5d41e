// What goes into the executor and what comes out of it. It knows tokens and nothing of text.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "bolide/engine.h"
#include "decoding/choice.h"
#include "decoding/controls.h"
#include "executor/adapter_claim.h"
#include "executor/constraint.h"

namespace bolide {

// Whatever the submitter keeps for a job. The executor only points to it, and hands it back in the job's Ending.
class Recipient {
 public:
  virtual ~Recipient() = default;
};

// A rolling window (see ops/sinks.h).
struct Rolling {
  // The tokens that are dropped at a time. Every back end's page divides it, so all of them attend alike.
  static constexpr int kHop = 64;

  // With the pages that it holds for its sinks, and takes while it rolls.
  int most_cached() const { return length + (sinks > 0 ? 2 * (sinks + kHop) : 0); }

  int length = std::numeric_limits<int>::max();  // The most tokens that a row sees, with the sinks.
  int sinks = 0;
};

struct SearchOptions;

struct Job {
  int virtual_tokens() const { return adapter ? adapter->virtual_tokens() : 0; }
  double deadline() const { return arrival + time_limit; }

  RequestId id = 0;
  std::vector<Token> prompt;  // Not empty.
  int max_tokens = 0;
  Choice choice;                      // The sampling fields and `alternatives`.
  std::span<const Token> end_tokens;  // They outlive the job.
  bool scores_prompt = false;         // Each prompt token but the first gets a Result too.
  bool reports_logits = false;
  Rolling rolling;
  int priority = 0;
  double time_limit = std::numeric_limits<double>::infinity();  // In seconds.
  double arrival = 0;                                           // The executor sets it.
  std::string salt;                                             // See PageTable.
  std::shared_ptr<const AdapterClaim> adapter;                  // May be null.
  std::shared_ptr<const Controls> controls;                     // Null if there are none.
  LogitsCallback on_logits;  // If set, the host chooses each token, so the job has no row while one is in flight.
  std::shared_ptr<Constraint> constraint;  // Null if there is none. No two jobs have the same.
  std::shared_ptr<Recipient> recipient;

  // For one of several samples of a request: an id that cancels them all, and the first of them, from which the others
  // take the prompt's cache.
  std::optional<RequestId> family;
  std::optional<RequestId> elder;
  std::shared_ptr<const SearchOptions> search;         // Null without beams.
  std::vector<std::shared_ptr<Recipient>> runners_up;  // Of the beams after the best.
};

// One token of one job. A job's results come in order, each once.
struct Result {
  Recipient* recipient = nullptr;
  Token token = 0;
  float logprob = 0;
  int cached_tokens = 0;
  bool is_end_token = false;
  int scores = -1;  // An index into the report's `scores`, if the job has `alternatives` or reports logits.
  RequestStats stats;
};

struct Scores {
  std::vector<Candidate> top;
  std::vector<float> logits;
};

// Every recipient gets exactly one, after its last Result.
struct Ending {
  std::shared_ptr<Recipient> recipient;
  FinishReason reason = FinishReason::error;
  std::optional<Error> error;
  int prompt_length = 0;  // 0 for a runner-up.
  RequestStats stats;
  std::optional<float> score;  // Of a beam.
};

// What has happened since the last report. Its results come before its endings.
struct Report {
  bool empty() const { return results.empty() && endings.empty(); }
  void add(Result result, std::optional<Scores> own_scores) {
    if (own_scores) {
      result.scores = static_cast<int>(scores.size());
      scores.push_back(std::move(*own_scores));
    }
    results.push_back(result);
  }

  std::vector<Result> results;
  std::vector<Scores> scores;
  std::vector<Ending> endings;
};

}  // namespace bolide
