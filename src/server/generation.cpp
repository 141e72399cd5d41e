#include "server/generation.h"

#include <fmt/core.h>

#include <algorithm>
#include <mutex>

#include "core/error.h"
#include "core/output.h"

namespace bolide::server {
namespace {

Failure stopping() { return {.status = 503, .message = "the server is shutting down"}; }

bool has_grammar(const Request& request) {
  return request.format || (request.reply && request.reply->tool_choice == ToolChoice::required);
}

void check_limits(const RequestLimits& limits, const Job& job) {
  const auto check = [](std::string_view flag, std::optional<std::int64_t> most, std::int64_t count) {
    if (most && count > *most) {
      fail(ErrorCode::invalid_argument, "this server's {} is {}, but the request asks for {}", flag, *most, count);
    }
  };
  const Request& request = job.settings;
  check("max_best_of", limits.max_best_of,
        std::max(request.best_of.value_or(request.n), request.beams.width.value_or(1)));
  check("max_stop_sequences", limits.max_stop_sequences, std::ssize(request.stop));
  check("max_top_n_tokens", limits.max_top_n_tokens, request.logprobs.value_or(0));
  check("max_client_batch_size", limits.max_client_batch_size, std::ssize(job.prompts));
}

// Shared by the thread that submits, the engine's output thread and the connection's thread. The Engine is called only
// outside the lock.
class Generation {
 public:
  Generation(const ServedModel& model, const Job& job, std::unique_ptr<ReplyFormat> format,
             std::shared_ptr<Responder> responder)
      : engine_(model.engine),
        max_unread_bytes_(model.limits.max_unread_bytes),
        choices_per_prompt_(job.settings.n),
        stream_(job.stream),
        awaits_grammar_(has_grammar(job.settings)),
        format_(std::move(format)),
        responder_(std::move(responder)),
        unfinished_(job.choices()),
        joined_(stream_ ? 0 : unfinished_),
        written_(joined_.size()) {}

  bool over() {
    const std::lock_guard lock(mutex_);
    return state_ == State::over;
  }

  void track(RequestId id) {
    update([&] { running_.push_back(id); });
  }

  void start() {
    update([&] {
      if (state_ == State::over) return;
      state_ = State::replying;
      format_->on_queued();
      if (stream_ && !awaits_grammar_) open_stream();
      for (auto& [choice, output] : std::exchange(early_, {})) deliver(choice, std::move(output));
    });
  }

  void add(std::size_t choice, Output&& output) {
    update([&] { deliver(choice, std::move(output)); });
  }

  void abort(const Failure& failure) {
    update([&] { end_with(failure); });
  }

  // A stream that waits in the queue for its first Output begins all the same, or a proxy would give up on it.
  void keep_alive() {
    update([&] {
      if (state_ != State::replying) return;
      if (!stream_is_open_) open_stream();
      responder_->write(format_->keep_alive_event());
    });
  }

 private:
  enum class State { submitting, replying, over };

  template <class Change>
  void update(Change change) {
    std::unique_lock lock(mutex_);
    try {
      change();
    } catch (const std::exception& error) {
      end_with(failure_of(error));
    }
    if (state_ != State::over || unfinished_ == 0) return;
    const std::vector<RequestId> abandoned = std::exchange(running_, {});
    lock.unlock();
    for (const RequestId id : abandoned) engine_.cancel(id);
  }

  void deliver(std::size_t choice, Output&& output) {
    if (state_ == State::over) return;
    if (state_ == State::submitting) return void(early_.emplace_back(choice, std::move(output)));
    if (output.error) return end_with(failure_of(*output.error));
    if (output.finish == FinishReason::cancelled) return end_with(stopping());

    if (output.finish) count(choice, output.usage);
    const std::size_t unread = stream_ ? send_events(choice, output) : keep(choice, std::move(output));
    if (unfinished_ == 0) {
      stream_ ? responder_->close(format_->last_events(usage_))
              : responder_->send(format_->whole_reply(written_, usage_));
      state_ = State::over;
    } else if (unread > max_unread_bytes_) {
      end_with({.status = 400,
                .message = fmt::format("the unread output exceeds the limit of {} bytes: {}", max_unread_bytes_,
                                       stream_ ? "read the stream faster" : "stream it, or ask for less")});
    }
  }

  void count(std::size_t choice, const Usage& usage) {
    --unfinished_;
    usage_.output_tokens += usage.output_tokens;
    usage_.reasoning_tokens += usage.reasoning_tokens;
    if (choice % choices_per_prompt_ != 0) return;
    usage_.prompt_tokens += usage.prompt_tokens;
    usage_.cached_tokens += usage.cached_tokens;
  }

  void open_stream() {
    HttpResponse start{
        .content_type = "text/event-stream", .headers = format_->stream_headers(), .body = format_->first_events()};
    start.headers.insert(start.headers.end(), {{"Cache-Control", "no-cache"}, {"X-Accel-Buffering", "no"}});
    responder_->open(start);
    stream_is_open_ = true;
  }

  std::size_t send_events(std::size_t choice, const Output& output) {
    if (!stream_is_open_) open_stream();
    events_.clear();
    format_->append_events(events_, choice, output);
    return responder_->write(events_);
  }

  // Each choice is written as it ends, so that a large batch never holds up the output thread for long.
  std::size_t keep(std::size_t choice, Output&& output) {
    join_output(joined_[choice], std::move(output));
    if (joined_[choice].finish) {
      written_[choice] = format_->whole_choice(choice, std::exchange(joined_[choice], {}));
      written_bytes_ += written_[choice].size();
    }
    return written_bytes_;
  }

  void end_with(const Failure& failure) {
    const State before = std::exchange(state_, State::over);
    if (before == State::replying && stream_is_open_) {
      responder_->close(format_->failure_event(failure));
    } else if (before != State::over) {
      responder_->send(format_->failure_reply(failure));
    }
  }

  Engine& engine_;
  const std::size_t max_unread_bytes_;
  const std::size_t choices_per_prompt_;
  const bool stream_;
  const bool awaits_grammar_;  // The engine reports a bad one in its first Output.
  const std::unique_ptr<ReplyFormat> format_;
  const std::shared_ptr<Responder> responder_;

  std::mutex mutex_;
  State state_ = State::submitting;
  bool stream_is_open_ = false;
  std::vector<RequestId> running_;
  std::vector<std::pair<std::size_t, Output>> early_;  // What came while other choices were still being submitted.
  std::size_t unfinished_;
  Usage usage_;
  std::string events_;  // Kept for its capacity.
  std::vector<Output> joined_;
  std::vector<std::string> written_;
  std::size_t written_bytes_ = 0;
};

}  // namespace

PreparedPrompt prepare_prompt(const ServedModel& model, Job job) {
  job.settings.prompt = std::move(job.prompts.front());
  return model.engine.prepare(std::move(job.settings));
}

void start_job(const ServedModel& model, Job job, std::unique_ptr<ReplyFormat> format,
               std::shared_ptr<Responder> responder) {
  check_limits(model.limits, job);
  const auto generation = std::make_shared<Generation>(model, job, std::move(format), responder);
  // Only a client that is still there, because it is the server that stops, gets to read this.
  responder->on_cancel([weak = std::weak_ptr(generation)] {
    if (const auto alive = weak.lock()) alive->abort(stopping());
  });
  if (job.stream) {
    responder->on_silence([weak = std::weak_ptr(generation)] {
      if (const auto alive = weak.lock()) alive->keep_alive();
    });
  }
  try {
    // If all candidates are kept they need not compete, and can stream.
    if (job.settings.best_of == job.settings.n) job.settings.best_of.reset();
    for (std::size_t choice = 0; choice < job.choices() && !generation->over(); choice += job.settings.n) {
      Request request = job.settings;
      request.prompt = std::move(job.prompts[choice / job.settings.n]);
      const auto submit = [&](Request ready) {
        return model.submit(std::move(ready), [generation, choice](Output&& output) {
          generation->add(choice + output.choice, std::move(output));
        });
      };
      generation->track(job.fit_max_tokens ? run_within_context(std::move(request), submit)
                                           : submit(std::move(request)));
    }
  } catch (const std::exception& error) {
    generation->abort(failure_of(error));
  }
  generation->start();
}

}  // namespace bolide::server
