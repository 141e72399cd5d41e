#include "text/tokenizer/segment.h"

#include "core/error.h"

namespace bolide::tokenization {

void Rewriter::replace(ByteRange range, std::string_view replacement) {
  if (!changed_) out_.reserve(segment_.text.size() + replacement.size());
  changed_ = true;
  copy_until(range.begin);
  if (out_.empty() && replacement.empty() && range.end > 0) segment_.starts_input = false;
  // A literal range that covers part of what is replaced covers all of the replacement.
  for (std::size_t* edge = next_edge(); edge && *edge < range.end; edge = next_edge()) {
    const bool is_end = edges_moved_++ % 2 == 1;
    *edge = out_.size() + (is_end ? replacement.size() : 0);
  }
  out_ += replacement;
  consumed_ = range.end;
}

void Rewriter::finish() {
  if (!changed_) return;
  copy_until(segment_.text.size());
  segment_.storage = std::make_unique<const std::string>(std::move(out_));
  segment_.text = *segment_.storage;
}

void Rewriter::copy_until(std::size_t position) {
  for (std::size_t* edge = next_edge(); edge && *edge <= position; edge = next_edge()) {
    *edge = out_.size() + (*edge - consumed_);
    ++edges_moved_;
  }
  out_.append(segment_.text.data() + consumed_, position - consumed_);
}

std::size_t* Rewriter::next_edge() {
  if (edges_moved_ == 2 * segment_.literal.size()) return nullptr;
  ByteRange& range = segment_.literal[edges_moved_ / 2];
  return edges_moved_ % 2 == 0 ? &range.begin : &range.end;
}

void check_growth(std::size_t original_size, std::size_t size) {
  constexpr std::size_t kMaxGrowth = 64;
  constexpr std::size_t kAllowance = 1024;
  if (size > kMaxGrowth * original_size + kAllowance) {
    fail(ErrorCode::unsupported, "the tokenizer turns {} bytes into {}, but the limit is {} times as many",
         original_size, size, kMaxGrowth);
  }
}

}  // namespace bolide::tokenization
