#include "server/failure.h"

#include "core/log.h"

namespace bolide::server {

int status_of(ErrorCode code) {
  switch (code) {
    case ErrorCode::invalid_argument:
    case ErrorCode::context_overflow:
    case ErrorCode::unsupported: return 400;
    case ErrorCode::not_found: return 404;
    case ErrorCode::overloaded: return 429;
    default: return 500;
  }
}

Failure failure_of(const std::exception& error) {
  Failure failure{.message = error.what()};
  if (const auto* ours = dynamic_cast<const Error*>(&error)) {
    failure.code = ours->code();
    failure.status = status_of(ours->code());
  }
  if (const auto* mistake = dynamic_cast<const FieldError*>(&error)) failure.field = mistake->field();
  if (failure.status == 500) log(LogLevel::error, "a request failed: {}", failure.message);
  return failure;
}

HttpResponse failure_response(const Failure& failure, std::string body) {
  HttpResponse response{.status = failure.status, .body = std::move(body)};
  if (failure.status == 429) response.headers.emplace_back("Retry-After", "1");
  return response;
}

}  // namespace bolide::server
