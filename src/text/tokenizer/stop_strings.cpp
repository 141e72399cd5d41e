#include "text/tokenizer/stop_strings.h"

#include <algorithm>
#include <utility>

namespace bolide {

// One step of Knuth, Morris and Pratt's search.
std::size_t StopMatcher::Stop::advance(std::size_t length, char next) const {
  while (length > 0 && text[length] != next) length = borders[length];
  return text[length] == next ? length + 1 : 0;
}

StopMatcher::StopMatcher(std::vector<std::string> stops) {
  for (std::string& text : stops) {
    if (text.empty()) continue;
    Stop& stop = stops_.emplace_back(Stop{.text = std::move(text)});
    stop.borders.resize(stop.text.size());
    for (std::size_t length = 2; length < stop.text.size(); ++length) {
      stop.borders[length] = stop.advance(stop.borders[length - 1], stop.text[length - 1]);
    }
  }
}

bool StopMatcher::push(std::string_view text, std::string& out) {
  if (stopped_) return true;
  const std::string_view earlier = held();
  std::size_t taken = stops_.empty() ? text.size() : 0;
  for (; taken < text.size() && !stopped_; ++taken) {
    for (Stop& stop : stops_) {
      stop.progress = stop.advance(stop.progress, text[taken]);
      stopped_ |= stop.is_complete();
    }
  }
  const auto lead = [](const Stop& stop) { return std::pair(stop.is_complete(), stop.progress); };
  leader_ = std::ranges::max_element(stops_, {}, lead) - stops_.begin();

  const std::size_t released = earlier.size() + taken - held().size();
  out += earlier.substr(0, released);
  if (released > earlier.size()) out += text.substr(0, released - earlier.size());
  return stopped_;
}

void StopMatcher::finish(std::string& out) {
  if (stopped_) return;
  out += held();
  for (Stop& stop : stops_) stop.progress = 0;
}

std::string_view StopMatcher::matched() const { return stopped_ ? held() : std::string_view(); }

std::string_view StopMatcher::held() const {
  if (stops_.empty()) return {};
  return std::string_view(stops_[leader_].text).substr(0, stops_[leader_].progress);
}

}  // namespace bolide
