// One batch of rows as kernels see it: a header followed by flat arrays, in one block of device memory.
//
// A span is a run of consecutive tokens of one sequence; a prompt chunk and a decoded token differ only in length. A
// span reads cache entries that it writes itself or that earlier steps wrote, never those of another span of its step.
#pragma once

#include <cstdint>

#include "core/portable.h"
#include "decoding/choice.h"

namespace bolide {

// As a row's token: the newest token of the span's slot, which only the device knows yet.
inline constexpr std::int32_t kNewestToken = -1;

// Single rows whose page tables begin alike form groups, which kernels may use to read those pages once.
struct SharedPrefix {
  std::int32_t pages = 0;  // 0 for a span in no group.
  std::int32_t place = 0;  // Among all the spans that share. A group's places are consecutive.
  std::int32_t spans = 0;  // The size of the group, in the span with its first place only.
};

struct Span {
  std::int32_t first_row = 0;
  std::int32_t rows = 0;
  std::int32_t position = 0;  // Of the first row; also the number of tokens cached before it.
  // Where the sequence's page table starts in the step's pages. It covers position + rows tokens.
  std::int32_t first_page = 0;
  std::int32_t slot = 0;
  std::int32_t prompt_length = 0;  // For rotary scaling that depends on length.
  // For a rolling window (see sinks.h). `position` counts only the tokens that are cached.
  std::int32_t dropped = 0;
  std::int32_t moved_sinks = 0;   // If not 0, the pages that hold this many sinks are made anew before the rows run...
  std::int32_t first_source = 0;  // ...from these of the step's pages: the sinks' own, then the last one's former page.
  SharedPrefix shared;            // Set by the Runner.
};

struct Step {
  std::int32_t rows;
  std::int32_t outputs;
  std::int32_t span_count;
  std::int32_t page_count;

  BOLIDE_PORTABLE const Choice* choices() const { return reinterpret_cast<const Choice*>(this + 1); }
  // In the order of their rows, with no gaps.
  BOLIDE_PORTABLE const Span* spans() const { return reinterpret_cast<const Span*>(choices() + outputs); }
  BOLIDE_PORTABLE const std::int32_t* tokens() const {
    return reinterpret_cast<const std::int32_t*>(spans() + span_count);
  }
  BOLIDE_PORTABLE const std::int32_t* pages() const { return tokens() + rows; }

  BOLIDE_PORTABLE std::int64_t bytes() const {
    return sizeof(Step) + outputs * sizeof(Choice) + span_count * sizeof(Span) +
           (std::int64_t{rows} + page_count) * sizeof(std::int32_t);
  }

  BOLIDE_PORTABLE const Span& span_of(int row) const {
    int low = 0;
    for (int high = span_count; high - low > 1;) {
      const int middle = (low + high) / 2;
      (spans()[middle].first_row <= row ? low : high) = middle;
    }
    return spans()[low];
  }
};

struct ExpandedRow {
  std::int32_t token;
  std::int32_t position;
  std::int32_t entry;  // Page * page size + place in the page. -1 for a row that only pads the step to its bucket.
};

BOLIDE_PORTABLE ExpandedRow expand_row(const Step& step, int row, int page_size, const std::int32_t* newest_tokens) {
  if (row >= step.rows) return {0, 0, -1};
  const Span& span = step.span_of(row);
  const std::int32_t token = step.tokens()[row], position = span.position + row - span.first_row;
  return {token == kNewestToken ? newest_tokens[span.slot] : token, position,
          step.pages()[span.first_page + position / page_size] * page_size + position % page_size};
}

}  // namespace bolide
