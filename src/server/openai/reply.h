// What the replies of completions and chat completions have in common: all but their choices.
#pragma once

#include "server/generation.h"
#include "server/openai/request.h"

namespace bolide::server::openai {

class Reply : public ReplyFormat {
 public:
  struct Names {
    std::string_view id_prefix;
    std::string_view whole_object;
    std::string_view event_object;
  };

  Reply(const Call& call, const Names& names);

  void append_events(std::string& events, std::size_t choice, const Output& output) final;
  std::string last_events(const Usage& usage) final;
  std::string failure_event(const Failure& failure) final;
  std::string whole_choice(std::size_t choice, const Output& output) final;
  HttpResponse whole_reply(std::span<const std::string> choices, const Usage& usage) final;
  HttpResponse failure_reply(const Failure& failure) final;

 protected:
  // Appends the members between a choice's "index" and its "logprobs".
  virtual void append_content(std::string& json, std::size_t choice, const Output& output) = 0;
  virtual void append_logprobs(std::string& json, std::size_t choice, const Output& output) = 0;
  virtual bool has_called(std::size_t /*choice*/) const { return false; }

  // An event is its opening, one choice and its closing.
  void open_event(std::string& events) const;
  void close_event(std::string& events) const;
  // A token as text. One that is not whole characters reads as in "bytes:\xe2\x80", so that no two read alike.
  static std::string token_name(std::string bytes);

  const Engine& engine_;

 private:
  void append_choice(std::string& json, std::size_t choice, const Output& output);

  std::string opening_;  // Up to the first choice.
  bool logprobs_;
  bool include_usage_;
  bool usage_in_every_event_;
};

}  // namespace bolide::server::openai
