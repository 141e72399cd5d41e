#include "runtime/step_plan.h"

#include <algorithm>

namespace bolide {

int StepPlan::add(Span span, std::span<const std::int32_t> span_tokens, std::span<const std::int32_t> page_table) {
  span.first_row = static_cast<std::int32_t>(tokens.size());
  span.rows = static_cast<std::int32_t>(span_tokens.size());
  span.first_page = static_cast<std::int32_t>(pages.size());
  spans.push_back(span);
  tokens.insert(tokens.end(), span_tokens.begin(), span_tokens.end());
  pages.insert(pages.end(), page_table.begin(), page_table.end());
  return span.first_row;
}

void StepPlan::clear() {
  choices.clear();
  spans.clear();
  tokens.clear();
  pages.clear();
  for (auto& table : later_pages) table.clear();
  adapters.clear();
  read_results = false;
  result_rows.clear();
}

Step StepPlan::header() const {
  const auto count = [](const auto& items) { return static_cast<std::int32_t>(items.size()); };
  return {.rows = count(tokens), .outputs = count(choices), .span_count = count(spans), .page_count = count(pages)};
}

void StepPlan::write(std::byte* out, std::size_t group) const {
  const auto append = [&](const auto& items) { out = std::ranges::copy(std::as_bytes(std::span(items)), out).out; };
  const Step step[] = {header()};
  append(step);
  append(choices);
  append(spans);
  append(tokens);
  append(group > 0 && group <= later_pages.size() ? later_pages[group - 1] : pages);
}

}  // namespace bolide
