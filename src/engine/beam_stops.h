// Tells a search which of its beams have just completed a stop string or sequence. It keeps nothing of a beam, and
// spells only its last tokens. The beam's Stream later finds the same stop, and cuts the text there.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "bolide/request.h"
#include "engine/text_model.h"

namespace bolide {

class BeamStops {
 public:
  // The output's text continues that of `context`.
  BeamStops(const TextModel& text, const Request& request, std::span<const Token> context);

  bool empty() const { return strings_.empty() && sequences_.empty(); }
  // No shorter part of the output holds a stop.
  bool operator()(std::span<const Token> output) const;

 private:
  std::string spell_end(std::span<const Token> output) const;

  const TextModel& text_;
  std::vector<std::string> strings_;
  std::vector<std::vector<Token>> sequences_;
  std::vector<Token> context_;
  bool skips_special_tokens_;
  std::size_t reach_ = 0;  // In tokens.
};

}  // namespace bolide
