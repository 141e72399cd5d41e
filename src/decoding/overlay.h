// Turns a choice's record and mask into the Overlay of its row. The work is linear in the length of the sequence.
#pragma once

#include <cstdint>

#include "decoding/choice.h"
#include "decoding/record.h"
#include "decoding/row.h"

namespace bolide::sampling {

// Takes in the token before `position`, unless the record has it already.
template <class Team>
BOLIDE_PORTABLE void catch_up(Team& team, SamplerRecord& record, int position, std::int32_t token) {
  if (record.first_position + record.length >= position) return;
  const Edit* edits = record.edits();
  int found = record.edit_count;
  for (int i = team.thread(), count = found; i < count; i += team.threads()) {
    if (edits[i].token == token) found = i;
  }
  found = team.reduce(found, [](int a, int b) { return a < b ? a : b; });
  if (team.is_leader()) record.append(token, found);
  team.sync();
}

BOLIDE_PORTABLE bool are_equal(const std::int32_t* a, const std::int32_t* b, int count) {
  while (count > 0 && a[count - 1] == b[count - 1]) --count;
  return count == 0;
}

template <class Team>
BOLIDE_PORTABLE void hide_banned(Team& team, SamplerRecord& record) {
  const int length = record.length, ngram = record.rules.ngram;
  const std::int32_t* history = record.history();
  for (int i = team.local_thread(), count = record.ban_count; i < count; i += team.local_threads()) {
    const Ban ban = record.bans()[i];
    if (length < ban.until && length >= ban.prefix_length &&
        are_equal(record.prefixes() + ban.prefix_start, history + length - ban.prefix_length, ban.prefix_length)) {
      team.hide(ban.token);
    }
  }
  for (int i = team.local_thread(); ngram > 0 && i + ngram <= length; i += team.local_threads()) {
    if (are_equal(history + i, history + length - (ngram - 1), ngram - 1)) team.hide(history[i + ngram - 1]);
  }
}

// Penalties see each logit less `origin`.
template <class Team>
BOLIDE_PORTABLE Overlay make_overlay(Team& team, const float* logits, int vocabulary, const Choice& choice,
                                     std::int32_t previous_token, float origin) {
  if (!choice.record && !choice.allowed) return {};
  std::uint32_t* hidden = team.hidden();
  for (int i = team.local_thread(); i < divide_up(vocabulary, kMaskBits); i += team.local_threads()) {
    hidden[i] = choice.allowed ? ~choice.allowed[i] : 0;
  }
  team.sync_locally();
  if (!choice.record) return {.hidden = hidden};

  SamplerRecord& record = *choice.record;
  catch_up(team, record, choice.position, previous_token);
  hide_banned(team, record);
  team.sync_locally();

  const Rules rules = record.rules;
  Edit* edits = record.edits();
  const Overlay overlay{hidden, edits, record.edit_count, GreenList(rules.green_key, rules.green_steps, previous_token),
                        rules.green_bias};
  for (int i = team.thread(); i < overlay.edit_count; i += team.threads()) {
    const Edit edit = edits[i];
    const float logit = logits[edit.token] + (overlay.green.holds(edit.token) ? overlay.green_bias : 0);
    const bool is_banned = hidden[edit.token / kMaskBits] >> edit.token % kMaskBits & 1;
    edits[i].logit = is_banned ? -INFINITY : edit.apply(logit - origin, rules) + origin;
  }
  team.sync();
  for (int i = team.local_thread(); i < overlay.edit_count; i += team.local_threads()) team.hide(edits[i].token);
  team.sync_locally();
  return overlay;
}

}  // namespace bolide::sampling
