// Finds the first stop string in text that arrives in pieces. The first is the one that ends earliest, and of those
// the longest, so the result does not depend on where the pieces are cut. Time is linear in the text.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace bolide {

class StopMatcher {
 public:
  // Empty strings never match.
  explicit StopMatcher(std::vector<std::string> stops);

  // Appends to `out` the text that cannot be part of a stop string. Returns true once one has appeared: `out` then
  // ends just before it, and later text is dropped. Given whole UTF-8 characters, it appends whole characters.
  bool push(std::string_view text, std::string& out);
  // At the end of the text, appends what was held back, unless a stop string has appeared.
  void finish(std::string& out);
  // The stop string that has appeared, or nothing.
  std::string_view matched() const;

 private:
  struct Stop {
    std::string text;
    std::vector<std::size_t> borders;  // For each prefix, the longest shorter prefix that is also its suffix.
    std::size_t progress = 0;          // The longest prefix with which the input ends.

    std::size_t advance(std::size_t length, char next) const;
    bool is_complete() const { return progress == text.size(); }
  };

  std::string_view held() const;

  std::vector<Stop> stops_;
  std::size_t leader_ = 0;  // The stop with the most progress, whose prefix is the text that is held back.
  bool stopped_ = false;
};

}  // namespace bolide
