// One HTTP request from its arrival to its end. It holds the request's place under the bound on open requests, and is
// reported to the telemetry when the reply and the engine have both let go of it.
#pragma once

#include <memory>
#include <mutex>
#include <optional>

#include "server/served_model.h"
#include "server/telemetry/record.h"

namespace bolide::server {

struct Telemetry;

class Visit : public std::enable_shared_from_this<Visit> {
 public:
  Visit(Telemetry& telemetry, RequestRecord record) : telemetry_(telemetry), record_(std::move(record)) {}
  ~Visit();

  // Which of the API keys the caller has.
  std::optional<std::size_t> key() const { return record_.key; }

  // Fails with `overloaded` if the model has its fill of open requests.
  RequestId submit(const ServedModel& model, Request request, OutputCallback on_output);
  void note_status(int status);

 private:
  class Observer;

  void admit(const ServedModel& model, const Request& request);
  void release(HostedModel& host);
  void note_first_token(Clock::time_point now);
  void note_finish(HostedModel& host, const Output& output, Clock::time_point now);

  Telemetry& telemetry_;
  std::mutex mutex_;
  RequestRecord record_;
  int open_ = 0;  // Submissions.
};

}  // namespace bolide::server
