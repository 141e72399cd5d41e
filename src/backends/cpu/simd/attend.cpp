// Paged attention, the same for prompts and for decoding.
//
// The context is cut into segments at fixed positions. A query's softmax over one segment is computed alone, and the
// segments are merged in order; a token that the query cannot see adds an exact zero. So a query's bits depend neither
// on the queries beside it nor on whether one thread took all of its segments.
#include <algorithm>
#include <cmath>
#include <numbers>
#include <span>
#include <vector>

#include "backends/cpu/simd/kv_page.h"
#include "backends/cpu/simd/tactics.h"

namespace bolide::cpu::simd {
namespace {

// A segment's weights fit in one operand row.
constexpr int kSegmentTokens = kOperandRowBytes / sizeof(float);
constexpr int kSegmentPages = kSegmentTokens / kPageSize;
// So many queries meet a segment while it is in the cache.
constexpr int kBundleQueries = 4 * kMaxTileRows;

// Consecutive queries of one span and one key head. They are numbered by row, then by head within the group.
struct Bundle {
  const Span* span;
  int kv_head;
  int first_query;
  int queries;
};

struct Range {
  int first, end;

  Range within(Range other) const {
    return {std::clamp(first, other.first, other.end), std::clamp(end, other.first, other.end)};
  }
  // The blocks of this size that it touches.
  Range blocks(int size) const { return {first / size, divide_up(end, size)}; }
  int size() const { return end - first; }
};

// One query's attention over some of the segments, before the division by the total.
struct Partial {
  Softmax* softmax;
  float* sums;
};

class Attention {
 public:
  Attention(const Attend& op, const Call& call)
      : op_(op),
        shape_(op.state.shape),
        page_(op.state),
        call_(call),
        routines_(CpuDevice::of(call).routines()),
        product_(!op.state.coding   ? routines_.product(op.state.dtype)
                 : page_.has_scales ? routines_.int8_product
                                    : routines_.fp8_product) {
    if (!op.state.coding || page_.has_scales) return;
    key_scale_ = op.state.coding->key_scale * kFp8Shortfall;
    value_scale_ = op.state.coding->value_scale * kFp8Shortfall;
  }

  Range segments(const Bundle& bundle) const { return visible(bundle, {0, bundle.queries}).blocks(kSegmentTokens); }

  // Calls take(query, partial) for every query of the bundle, for each segment in turn.
  template <class Take>
  void attend(const Bundle& bundle, Range segments, const Take& take) const {
    alignas(64) std::byte queries[kBundleQueries][kOperandRowBytes];
    for (int query = 0; query < bundle.queries; ++query) {
      product_.write_operand(call_.input<float>(Attend::query) + offset(bundle, query), shape_.head_size,
                             op_.scale * key_scale_ * std::numbers::log2e_v<float>, queries[query]);
    }
    const int tiles = divide_up(bundle.queries, product_.tile_rows);
    for (int segment = segments.first; segment < segments.end; ++segment) {
      for (int tile = 0; tile < tiles; ++tile) {
        const Range tile_queries{bundle.queries * tile / tiles, bundle.queries * (tile + 1) / tiles};
        Softmax softmaxes[kMaxTileRows];
        alignas(64) float sums[kMaxTileRows][KvPage::kMaxHeadSize];
        if (!attend_tile(bundle, tile_queries, queries[tile_queries.first], segment, softmaxes, sums[0])) continue;
        for (int i = 0; i < tile_queries.size(); ++i) take(tile_queries.first + i, Partial{&softmaxes[i], sums[i]});
      }
    }
  }

  // Merges into the output the partials that produce(take) gives.
  template <class Produce>
  void combine(const Bundle& bundle, const Produce& produce) const {
    const int size = shape_.head_size;
    Softmax softmaxes[kBundleQueries];
    float* outputs[kBundleQueries];
    for (int query = 0; query < bundle.queries; ++query) {
      outputs[query] = call_.output<float>() + offset(bundle, query);
      std::fill_n(outputs[query], size, 0.0f);
    }
    produce([&](int query, Partial partial) {
      Softmax& all = softmaxes[query];
      const float rise = partial.softmax->peak - all.peak, lesser = std::exp2(-std::abs(rise));
      const float old_scale = rise > 0 ? lesser : 1, new_scale = rise > 0 ? 1 : lesser;
      all = {std::max(all.peak, partial.softmax->peak), all.total * old_scale + partial.softmax->total * new_scale};
      routines_.blend(outputs[query], old_scale, partial.sums, new_scale, outputs[query], size);
    });
    for (int query = 0; query < bundle.queries; ++query) {
      routines_.blend(outputs[query], value_scale_ / softmaxes[query].total, outputs[query], 0, outputs[query], size);
    }
  }

 private:
  std::int64_t offset(const Bundle& bundle, int query) const {
    const int group = shape_.group(), index = bundle.first_query + query;
    return (bundle.span->first_row + index / group) * shape_.query_width() +
           std::int64_t{bundle.kv_head * group + index % group} * shape_.head_size;
  }

  // The tokens that any of these queries sees.
  Range visible(const Bundle& bundle, Range queries) const {
    const auto length = [&](int query) {
      return bundle.span->position + (bundle.first_query + query) / shape_.group() + 1;
    };
    return {shape_.window ? std::max(length(queries.first) - shape_.window, 0) : 0, length(queries.end - 1)};
  }

  // Returns false if the queries see nothing of the segment.
  bool attend_tile(const Bundle& bundle, Range queries, const std::byte* operand, int segment, Softmax* softmaxes,
                   float* sums) const {
    const Range tokens = visible(bundle, queries).within({segment * kSegmentTokens, (segment + 1) * kSegmentTokens});
    if (tokens.size() == 0) return false;
    const Range pages = tokens.blocks(kPageSize), whole{pages.first * kPageSize, pages.end * kPageSize};
    const DType dtype = page_.dtype;
    const auto multiply = product_.multiply[queries.size()];
    const auto* cache = static_cast<const std::byte*>(call_.states[op_.state.index]);
    const std::int32_t* table = call_.step->pages() + bundle.span->first_page + pages.first;
    // The keys of all pages, then their values; each product fetches the next one's panel.
    const std::byte* panels[2 * kSegmentPages + 1];
    const int count = pages.size(), stride = step_bytes(dtype);
    for (int i = 0; i < count; ++i) {
      panels[i] = cache + page_.keys(table[i], bundle.kv_head);
      panels[count + i] = panels[count + i + 1] = cache + page_.values(table[i], bundle.kv_head);
      // Pages lie scattered, so their addresses are slow to translate.
      __builtin_prefetch(panels[i]);
      __builtin_prefetch(panels[count + i]);
    }

    alignas(64) float scores[kMaxTileRows][kSegmentTokens];
    for (int i = 0; i < count; ++i) {
      multiply({.operand = operand,
                .panel = panels[i],
                .stride = stride,
                .steps = static_cast<int>(steps_of(dtype, shape_.head_size)),
                .sums = &scores[0][i * kPageSize],
                .sums_stride = kSegmentTokens,
                .prefetch = panels[i + 1],
                .prefetch_stride = stride});
    }
    // Scales past the last visible entry may never have been written.
    const auto scale_by_token = [&](float* rows, auto scales_at) {
      float scales[kSegmentTokens];
      for (int i = 0; i < count; ++i) {
        std::memcpy(scales + i * kPageSize, cache + (page_.*scales_at)(table[i], bundle.kv_head),
                    kPageSize * sizeof(float));
      }
      std::fill(scales + (tokens.end - whole.first), scales + whole.size(), 0.0f);
      for (int i = 0; i < queries.size(); ++i, rows += kSegmentTokens)
        routines_.multiply(rows, scales, rows, whole.size());
    };
    if (page_.has_scales) scale_by_token(scores[0], &KvPage::key_scales);
    const bool sees_all = visible(bundle, {queries.first, queries.first + 1}).end >= whole.end &&
                          visible(bundle, {queries.end - 1, queries.end}).first <= whole.first;
    for (int i = 0; i < queries.size() && !sees_all; ++i) {
      const Range seen = visible(bundle, {queries.first + i, queries.first + i + 1}).within(whole);
      std::fill(scores[i], scores[i] + (seen.first - whole.first), -INFINITY);
      std::fill(scores[i] + (seen.end - whole.first), scores[i] + whole.size(), -INFINITY);
    }
    alignas(64) std::byte weights[kMaxTileRows][kOperandRowBytes];
    product_.write_softmax(scores[0], queries.size(), whole.size(), weights[0], softmaxes);
    if (page_.has_scales) scale_by_token(reinterpret_cast<float*>(weights), &KvPage::value_scales);

    for (int i = 0; i < count; ++i) {
      // Entries past the last visible one may never have been written.
      const int depth = std::min(kPageSize, tokens.end - whole.first - i * kPageSize);
      for (int column = 0; column < shape_.head_size; column += kPanelWidth) {
        multiply({.operand = &weights[0][i * kPageSize * product_.operand_size],
                  .panel = panels[count + i] + column * unit_bytes(dtype),
                  .stride = page_.value_stride,
                  .steps = static_cast<int>(steps_of(dtype, depth)),
                  .sums = sums + column,
                  .sums_stride = KvPage::kMaxHeadSize,
                  .accumulate = i > 0,
                  .prefetch = panels[count + i + 1] + panel_bytes(dtype, column),
                  .prefetch_stride = stride});
      }
    }
    return true;
  }

  const Attend& op_;
  const AttentionShape& shape_;
  KvPage page_;
  const Call& call_;
  const Routines& routines_;
  const ProductRoutines& product_;
  float key_scale_ = 1, value_scale_ = 1;  // That all entries share.
};

class AttendKernel final : public Kernel {
 public:
  explicit AttendKernel(const Attend& op) : op_(op) {}

  std::int64_t workspace_bytes(const StepLimits&) const override { return kWorkspaceBytes; }

  void launch(const Call& call) const override {
    const Attention attention(op_, call);
    const std::vector<Bundle> bundles = bundles_of(*call.step);
    ThreadPool& pool = CpuDevice::of(call).pool();
    if (std::ssize(bundles) < kBundlesPerThread * pool.threads() && attend_by_segment(attention, bundles, call)) return;
    pool.for_each(std::ssize(bundles), [&](std::int64_t index) {
      const Bundle& bundle = bundles[index];
      attention.combine(bundle, [&](const auto& take) { attention.attend(bundle, attention.segments(bundle), take); });
    });
  }

 private:
  static constexpr std::int64_t kWorkspaceBytes = 8 << 20;
  // With fewer, the threads would finish far apart.
  static constexpr int kBundlesPerThread = 8;

  // Within a span and a head, the longest come first.
  std::vector<Bundle> bundles_of(const Step& step) const {
    std::vector<Bundle> bundles;
    for (const Span& span : std::span(step.spans(), step.span_count)) {
      for (int head = 0; head < op_.state.shape.kv_heads; ++head) {
        for (int end = span.rows * op_.state.shape.group(); end > 0; end -= kBundleQueries) {
          bundles.push_back({&span, head, std::max(end - kBundleQueries, 0), std::min(end, kBundleQueries)});
        }
      }
    }
    return bundles;
  }

  // Deals out single segments, whose partials wait in the workspace. Returns false if that cannot help.
  bool attend_by_segment(const Attention& attention, const std::vector<Bundle>& bundles, const Call& call) const {
    struct Share {
      const Bundle* bundle;
      int segment;
      std::int64_t first_partial;
    };
    std::vector<Share> shares;
    std::int64_t partials = 0;
    for (const Bundle& bundle : bundles) {
      const Range segments = attention.segments(bundle);
      for (int segment = segments.first; segment < segments.end; ++segment, partials += bundle.queries) {
        shares.push_back({&bundle, segment, partials});
      }
    }
    const int size = op_.state.shape.head_size;
    const std::int64_t partial_bytes = sizeof(Softmax) + size * sizeof(float);
    if (shares.size() == bundles.size() || partials * partial_bytes > kWorkspaceBytes) return false;
    const auto stored = [&](const Share& share, int query) {
      auto* softmax = reinterpret_cast<Softmax*>(static_cast<std::byte*>(call.workspace) +
                                                 (share.first_partial + query) * partial_bytes);
      return Partial{softmax, reinterpret_cast<float*>(softmax + 1)};
    };

    ThreadPool& pool = CpuDevice::of(call).pool();
    pool.for_each(std::ssize(shares), [&](std::int64_t index) {
      const Share& share = shares[index];
      for (int query = 0; query < share.bundle->queries; ++query) *stored(share, query).softmax = {};
      attention.attend(*share.bundle, {share.segment, share.segment + 1}, [&](int query, Partial partial) {
        *stored(share, query).softmax = *partial.softmax;
        std::copy_n(partial.sums, size, stored(share, query).sums);
      });
    });
    pool.for_each(std::ssize(bundles), [&](std::int64_t index) {
      const Bundle& bundle = bundles[index];
      attention.combine(bundle, [&](const auto& take) {
        for (const Share& share : std::ranges::equal_range(shares, &bundle, {}, &Share::bundle)) {
          for (int query = 0; query < bundle.queries; ++query) {
            if (stored(share, query).softmax->total != 0) take(query, stored(share, query));
          }
        }
      });
    });
    return true;
  }

  Attend op_;
};

}  // namespace

std::unique_ptr<Kernel> make_attend(const Graph&, const Node& node) {
  const auto* op = node.as<Attend>();
  return op && !op->rounding && KvPage::suits(op->state) ? std::make_unique<AttendKernel>(*op) : nullptr;
}

}  // namespace bolide::cpu::simd
