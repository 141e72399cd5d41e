// The host's side of a SamplerRecord: what a request asks for, and how that and its tokens become a record.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "decoding/record.h"

namespace bolide {

// Every token lies within the vocabulary.
struct Controls {
  // Bans the last of the tokens after the others, while the history is shorter than `until`.
  void ban(std::span<const std::int32_t> tokens, std::int32_t until = INT32_MAX);
  // Whether a record of them would change nothing.
  bool are_neutral() const;

  Rules rules;
  std::int32_t prompt_length = 0;
  std::int32_t first_position =
      0;                     // Of the prompt. What comes before, such as a soft prompt, is no part of the history.
  std::vector<Edit> biases;  // Those of one token add up.
  std::vector<Ban> bans;
  std::vector<std::int32_t> prefixes;
};

class RecordWriter {
 public:
  // A record of `tokens` with room for `room` more, valid until the next call. Its size is a multiple of 16.
  std::span<std::byte> write(const Controls& controls, std::span<const std::int32_t> tokens, int room);

 private:
  int& edit_number(std::int32_t token);

  std::vector<std::byte> bytes_;
  std::vector<int> edit_numbers_;  // For each token, the index of its Edit plus 1. All 0 between calls.
};

}  // namespace bolide
