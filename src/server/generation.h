// Running one HTTP request's work on the Engine, whatever its protocol. The reply begins only once every choice is
// queued, and one with a grammar once that has given a token or the wait grows long, so that a refusal gets its own
// status. The first failure or a hang-up cancels every choice.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "bolide/engine.h"
#include "server/failure.h"
#include "server/http/responder.h"
#include "server/served_model.h"

namespace bolide::server {

// How a protocol words a reply. Calls never overlap. Most are on the engine's output thread, so they must be quick.
class ReplyFormat {
 public:
  virtual ~ReplyFormat() = default;

  // Called once every choice is queued, before any Output.
  virtual void on_queued() {}

  // A streamed reply, as server-sent events.
  virtual Headers stream_headers() { return {}; }
  virtual std::string keep_alive_event() { return ": keep-alive\n\n"; }
  virtual std::string first_events() { return ""; }
  virtual void append_events(std::string& events, std::size_t choice, const Output& output) = 0;
  virtual std::string last_events(const Usage& usage) = 0;
  virtual std::string failure_event(const Failure& failure) = 0;

  // An unstreamed reply. `output` is all that the choice produced, and `choices` holds what `whole_choice` returned.
  virtual std::string whole_choice(std::size_t choice, const Output& output) = 0;
  virtual HttpResponse whole_reply(std::span<const std::string> choices, const Usage& usage) = 0;
  virtual HttpResponse failure_reply(const Failure& failure) = 0;
};

struct Job {
  Request settings;  // All but the prompt.
  std::vector<Prompt> prompts;
  // Lowers `settings.max_tokens` where the context has less room, for a limit that the client did not choose.
  bool fit_max_tokens = false;
  bool stream = false;

  std::size_t choices() const { return prompts.size() * settings.n; }
};

// Whether a limit, and not the model or a stop, ended a choice.
inline bool is_cut_short(std::optional<FinishReason> finish) {
  return finish == FinishReason::length || finish == FinishReason::timed_out;
}

// Throws if the job is beyond the operator's limits; otherwise returns once it is queued or has been refused.
// Usage counts each prompt once, however many choices it has.
void start_job(const ServedModel& model, Job job, std::unique_ptr<ReplyFormat> format,
               std::shared_ptr<Responder> responder);

// What the model would be given for the job's first prompt.
PreparedPrompt prepare_prompt(const ServedModel& model, Job job);

// Calls `run` with the request. If the context has no room for its `max_tokens`, calls it again for the room left.
template <class Run>
auto run_within_context(Request request, Run run) {
  try {
    return run(request);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::context_overflow) throw;
  }
  request.max_tokens.reset();
  return run(std::move(request));
}

}  // namespace bolide::server
