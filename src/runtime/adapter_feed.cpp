#include "runtime/adapter_feed.h"

#include <algorithm>
#include <functional>
#include <numeric>

#include "ops/adapter.h"

namespace bolide {
namespace {

std::int64_t feed_bytes(const Sizes& sizes) {
  return std::int64_t{sizeof(AdapterGroup)} * 2 * sizes.adapter_groups + std::int64_t{sizeof(std::byte*)} * sizes.rows;
}

std::vector<AdapterGroup> grouped(const std::vector<const std::byte*>& images) {
  std::vector<std::int32_t> order(images.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](std::int32_t row) { return images[row]; });
  std::vector<AdapterGroup> groups;
  for (const std::int32_t row : order) {
    if (groups.empty() || groups.back().image != images[row] || groups.back().count == AdapterGroup::kRows) {
      groups.push_back({.image = images[row]});
    }
    groups.back().rows[groups.back().count++] = row;
  }
  return groups;
}

}  // namespace

AdapterFeed::AdapterFeed(Device& device, const StepLimits& limits, int steps_in_flight)
    : device_(device), staging_(steps_in_flight) {
  if (!limits.adapters) return;
  on_device_ = device.allocate(feed_bytes(limits.sizes()));
  for (Buffer& buffer : staging_) buffer = device.allocate_staging(feed_bytes(limits.sizes()));
}

void AdapterFeed::prepare(const StepPlan& plan) {
  auto& held = held_.emplace_back();
  conditions_ = 0;
  row_groups_.clear();
  output_groups_.clear();
  if (plan.adapters.empty()) return;

  std::vector<const std::byte*> images(plan.tokens.size());
  embeddings_.assign(plan.tokens.size(), nullptr);
  for (const auto& [index, adapter] : plan.adapters) {
    const Span& span = plan.spans[index];
    held.push_back(adapter->shared_from_this());
    conditions_ |= adapter->conditions;
    if (adapter->conditions) std::fill_n(&images[span.first_row], span.rows, adapter->image);
    const int position = span.position + span.dropped;
    for (int row = 0; row < std::min(span.rows, adapter->virtual_tokens - position); ++row) {
      embeddings_[span.first_row + row] = adapter->image + (position + row) * adapter->embedding_bytes;
      conditions_ |= InsertEmbeddings::kCondition;
    }
  }
  if ((conditions_ & ~InsertEmbeddings::kCondition) == 0) return;
  row_groups_ = grouped(images);
  std::vector<const std::byte*> output_images;
  for (const Choice& choice : plan.choices) output_images.push_back(images[choice.row]);
  output_groups_ = grouped(output_images);
}

void AdapterFeed::send(const Sizes& bucket) {
  if (conditions_ == 0) return;
  std::byte* const staging = staging_[sent_++ % staging_.size()].get();
  std::byte* out = staging;
  const auto append = [&](auto items, int padded) {
    items.resize(padded);
    out = std::ranges::copy(std::as_bytes(std::span(items)), out).out;
  };
  append(row_groups_, bucket.adapter_groups);
  append(output_groups_, bucket.adapter_groups);
  append(embeddings_, bucket.rows);
  device_.copy(on_device_.get(), staging, feed_bytes(bucket));
}

StepAdapters AdapterFeed::addresses(const Sizes& bucket) const {
  if (bucket.conditions == 0) return {};
  const auto* rows = reinterpret_cast<const AdapterGroup*>(on_device_.get());
  const AdapterGroup* outputs = rows + bucket.adapter_groups;
  return {rows, outputs, reinterpret_cast<const std::byte* const*>(outputs + bucket.adapter_groups)};
}

}  // namespace bolide
