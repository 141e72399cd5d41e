// Turns a call's arguments into JSON as they arrive. However they end, all that a reader writes joins to valid JSON,
// and holds every value that it has consumed.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace bolide::reply {

class ArgumentReader {
 public:
  enum class Status { reading, complete, broken /* by the end of the reply or by what cannot follow */ };

  virtual ~ArgumentReader() = default;

  // Appends to `json`, and returns how much of the marked text it consumed. While reading, the rest is to be offered
  // again with more. With `ended` there is no more, and reading stops.
  virtual std::size_t read(std::string_view text, bool ended, std::string& json) = 0;
  Status status() const { return status_; }

 protected:
  Status status_ = Status::reading;
};

}  // namespace bolide::reply
