#include "executor/capacity.h"

#include <algorithm>

namespace bolide {
namespace {

// Until a sequence has ended: this many tokens, or in a small pool this share of it.
constexpr int kFirstGuess = 1024, kFirstGuessShare = 16;

}  // namespace

Capacity::Capacity(CapacityPolicy policy, const StateStore& store, int table_entries)
    : policy_(policy), store_(store), table_entries_(table_entries), spare_pages_(store.groups()) {
  const std::int64_t tokens = std::int64_t{store.available()} * store.options().page_size;
  recent_outputs_.fill(static_cast<int>(std::min<std::int64_t>(kFirstGuess, tokens / kFirstGuessShare)));
}

void Capacity::learn(const Sequence& ended) {
  if (ended.job.end_tokens.empty() || ended.generated() == 0) return;
  int& output = recent_outputs_[ended_++ % recent_outputs_.size()];
  // One that was cut off at its limit shows only that outputs can be as long.
  output = std::max(ended.generated(), ended.is_complete() ? output : 0);
}

int Capacity::final_tokens(const Sequence& sequence) const {
  if (sequence.may_roll()) return sequence.job.rolling.most_cached();
  if (policy_ == CapacityPolicy::never_evict || sequence.job.end_tokens.empty()) return sequence.max_length - 1;
  const int like = recent_outputs_[sequence.job.id % recent_outputs_.size()], generated = sequence.generated();
  const int output = generated + 1 < like ? like : generated + generated / 2 + 2;
  return std::min(sequence.prompt_length + output, sequence.max_length) - 1;
}

int Capacity::prompt_pages(const Sequence& sequence) const {
  return sequence.prompt_length / store_.options().page_size;
}

// Time goes in rounds of one page's tokens, in each of which a stream takes one page. Nobody knows when a sequence that
// is still in its prompt will end, so it counts as whole throughout.
int Capacity::peak_growth(const std::list<Sequence>& running, int group) {
  changes_.assign(1, {});
  for (const Sequence& sequence : running) {
    const int tokens = final_tokens(sequence), pages = store_.pages_for(tokens);
    // One that waits for a beam will share the prompt's pages.
    const int held = sequence.beam == Sequence::kNoBeam ? prompt_pages(sequence) : sequence.table.entries();
    const int growth = std::max(pages - held, 0);
    if (policy_ == CapacityPolicy::never_evict || !sequence.is_stream() || sequence.may_roll()) {
      changes_[0].pages += growth;
      continue;
    }
    const int rounds = std::max({store_.pages_for(tokens - sequence.computed), growth, 1});
    if (std::ssize(changes_) <= rounds) changes_.resize(rounds + 1);
    ++changes_[0].slope;
    --changes_[growth].slope;
    changes_[rounds].pages -= pages - sequence.table.shared(group);
  }
  int peak = 0, pages = 0, slope = 0;
  for (const Change& change : changes_) {
    slope += change.slope;
    pages += change.pages + slope;
    peak = std::max(peak, pages);
  }
  return peak;
}

void Capacity::survey(const std::list<Sequence>& running) {
  const auto whole_pages = [&](const Sequence& sequence) { return store_.pages_for(final_tokens(sequence)); };
  spare_entries_ = table_entries_;
  for (const Sequence& sequence : running) spare_entries_ -= whole_pages(sequence);
  for (int group = 0; group < store_.groups(); ++group) {
    int& spare = spare_pages_[group];
    if (store_.options().groups[group].window == 0) {
      spare = store_.pool(group).available() - peak_growth(running, group);
    } else {
      // Sharing saves nothing for long, as shared pages leave the window.
      spare = store_.pool(group).pages();
      for (const Sequence& sequence : running) spare -= store_.pages_in_view(group, whole_pages(sequence));
    }
  }
}

bool Capacity::reserve(const Sequence& sequence, const Hit& hit) {
  const int pages = store_.pages_for(final_tokens(sequence));
  const auto need = [&](int group, int size) {
    return store_.options().groups[group].window == 0 ? size - hit.shared : store_.pages_in_view(group, size);
  };
  const auto need_of_all = [&](int group) {
    const bool shares = store_.options().groups[group].window == 0;
    const int of_follower = shares ? std::max(pages - prompt_pages(sequence), 0) : need(group, pages);
    return need(group, pages) + (sequence.width() - 1) * of_follower;
  };
  const std::int64_t entries = std::int64_t{pages} * sequence.width();
  if (entries > spare_entries_) return false;
  for (int group = 0; group < store_.groups(); ++group) {
    if (need_of_all(group) > spare_pages_[group]) return false;
    if (need(group, hit.pages + 1) > store_.pool(group).available()) return false;
  }
  spare_entries_ -= entries;
  for (int group = 0; group < store_.groups(); ++group) spare_pages_[group] -= need_of_all(group);
  return true;
}

}  // namespace bolide
