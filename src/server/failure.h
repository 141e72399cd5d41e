// Why a request failed, before any protocol has worded it.
#pragma once

#include <exception>
#include <optional>
#include <string>

#include "bolide/error.h"
#include "server/http/message.h"

namespace bolide::server {

// A client's mistake in one field of its request.
class FieldError : public Error {
 public:
  FieldError(ErrorCode code, std::string field, const std::string& message)
      : Error(code, message), field_(std::move(field)) {}

  const std::string& field() const { return field_; }

 private:
  std::string field_;
};

struct Failure {
  int status = 500;
  std::string message;
  std::optional<ErrorCode> code;
  std::string field;  // May be empty.
};

int status_of(ErrorCode code);
// Logs the failure if it is the server's fault.
Failure failure_of(const std::exception& error);

// The status and headers that go with a failure in any protocol.
HttpResponse failure_response(const Failure& failure, std::string body);

}  // namespace bolide::server
