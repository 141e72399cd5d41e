// A step as the host puts it together.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "ops/step.h"

namespace bolide {

struct DeviceAdapter;

struct AdapterUse {
  int span = 0;
  const DeviceAdapter* adapter = nullptr;
};

struct StepPlan {
  // Adds a span after the others and returns its first row. Sets its `first_row`, `rows` and `first_page`.
  int add(Span span, std::span<const std::int32_t> span_tokens, std::span<const std::int32_t> page_table);
  void clear();

  Step header() const;
  // Writes the header().bytes() bytes of the Step that a state group sees.
  void write(std::byte* out, std::size_t group = 0) const;

  std::vector<Choice> choices;
  std::vector<Span> spans;
  std::vector<std::int32_t> tokens;
  std::vector<std::int32_t> pages;
  // The same for each state group after the first. A group that has none here uses `pages`.
  std::vector<std::vector<std::int32_t>> later_pages;
  std::vector<AdapterUse> adapters;  // Of the spans that have one.
  // Whether the graph's results are copied to the host. For a language model, the one result is the logits, with a row
  // for each choice.
  bool read_results = false;
  // Otherwise only these rows of them are, in ascending order, and the step goes on if the host has no room for them.
  std::vector<int> result_rows;
};

}  // namespace bolide
