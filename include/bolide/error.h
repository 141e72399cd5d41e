// The one exception type that Bolide throws.
#pragma once

#include <stdexcept>
#include <string>

namespace bolide {

enum class ErrorCode {
  invalid_argument,  // The caller's input is wrong.
  context_overflow,  // A request needs more tokens than the model's context or the cache holds.
  not_found,         // A file, folder or Hub repository does not exist, or access to it was denied.
  unsupported,       // The input is valid, but needs something that Bolide lacks.
  corrupt,           // A file is truncated or malformed, or contradicts another.
  out_of_memory,
  io,          // Reading, writing or downloading failed.
  overloaded,  // The queue is full; the same request may succeed later.
  numeric,     // The model produced logits that are not finite.
  device,      // The GPU or its driver failed.
  internal,
};

class Error : public std::runtime_error {
 public:
  Error(ErrorCode code, const std::string& message) : std::runtime_error(message), code_(code) {}

  ErrorCode code() const { return code_; }

 private:
  ErrorCode code_;
};

}  // namespace bolide
