#include "decoding/controls.h"

#include <algorithm>
#include <new>

namespace bolide {
namespace {

// How many of a sequence's last tokens its bans can look at. At least one, as the writer's scratch.
std::size_t tokens_to_recall(const Controls& controls, std::size_t length) {
  std::int32_t longest = 1;
  for (const Ban& ban : controls.bans) longest = std::max(longest, ban.prefix_length);
  return controls.rules.ngram > 0 ? length : std::min<std::size_t>(length, longest);
}

}  // namespace

void Controls::ban(std::span<const std::int32_t> tokens, std::int32_t until) {
  bans.push_back({.token = tokens.back(),
                  .until = until,
                  .prefix_start = static_cast<std::int32_t>(prefixes.size()),
                  .prefix_length = static_cast<std::int32_t>(tokens.size()) - 1});
  prefixes.insert(prefixes.end(), tokens.begin(), tokens.end() - 1);
}

bool Controls::are_neutral() const {
  return !rules.counts_tokens() && rules.ngram == 0 && rules.top_p_factor == 1 && rules.green_steps == 0 &&
         biases.empty() && bans.empty();
}

int& RecordWriter::edit_number(std::int32_t token) {
  if (token >= std::ssize(edit_numbers_)) edit_numbers_.resize(token + 1);
  return edit_numbers_[token];
}

std::span<std::byte> RecordWriter::write(const Controls& controls, std::span<const std::int32_t> tokens, int room) {
  constexpr std::size_t kAlignment = 16;
  const std::size_t recalled = tokens_to_recall(controls, tokens.size()), capacity = recalled + room;
  const auto forgotten = static_cast<std::int32_t>(tokens.size() - recalled);
  const auto size_with = [&](std::size_t edits) {
    return round_up(sizeof(SamplerRecord) + controls.bans.size() * sizeof(Ban) +
                        (controls.prefixes.size() + capacity) * sizeof(std::int32_t) + edits * sizeof(Edit),
                    kAlignment);
  };
  const std::size_t distinct = tokens.empty() ? 0 : std::min<std::size_t>(tokens.size(), std::ranges::max(tokens) + 1);
  bytes_.resize(std::max(bytes_.size(), size_with(controls.biases.size() + distinct + room)));
  SamplerRecord& record =
      *new (bytes_.data()) SamplerRecord{.rules = controls.rules,
                                         .prompt_length = controls.prompt_length,
                                         .first_position = controls.first_position,
                                         .ban_count = static_cast<std::int32_t>(controls.bans.size()),
                                         .prefix_tokens = static_cast<std::int32_t>(controls.prefixes.size()),
                                         .capacity = static_cast<std::int32_t>(capacity)};
  std::ranges::copy(controls.bans, record.bans());
  for (Ban& ban : std::span(record.bans(), record.ban_count)) ban.until -= forgotten;
  std::ranges::copy(controls.prefixes, record.prefixes());
  for (const Edit& bias : controls.biases) {
    int& number = edit_number(bias.token);
    if (number == 0) {
      record.edits()[record.edit_count] = {.token = bias.token};
      number = ++record.edit_count;
    }
    record.edits()[number - 1].bias += bias.bias;
  }
  for (const std::int32_t token : tokens) {
    int& number = edit_number(token);
    const int count = record.edit_count;
    record.append(token, number > 0 ? number - 1 : count);
    if (record.edit_count > count) number = record.edit_count;
    if (record.first_position == controls.first_position + forgotten) continue;
    // The history starts one later, and its edits keep the count.
    record.length = 0;
    ++record.first_position;
    --record.prompt_length;
  }
  for (const Edit& edit : std::span(record.edits(), record.edit_count)) edit_numbers_[edit.token] = 0;
  return std::span(bytes_).first(size_with(record.edit_count + (controls.rules.counts_tokens() ? room : 0)));
}

}  // namespace bolide
