#include "engine/formats.h"

#include <algorithm>
#include <chrono>
#include <ctime>
#include <utility>

#include "core/error.h"
#include "core/portable.h"

namespace bolide {
namespace {

constexpr std::chrono::seconds kCompilingTime{10};
// Of processor time. An ambiguous grammar gets slower with every token, and would hold on to a worker.
constexpr std::chrono::seconds kTimeForOneMask{2};

std::chrono::nanoseconds thread_time() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

class FormatConstraint final : public Constraint {
 public:
  FormatConstraint(std::shared_ptr<const PendingFormat> format, int vocabulary)
      : format_(std::move(format)), vocabulary_(vocabulary) {}

  std::size_t mask_words() const override { return divide_up(vocabulary_, 32); }
  bool is_ready() const override { return format_->is_done() || std::chrono::steady_clock::now() > deadline_; }
  std::unique_ptr<Constraint> clone() const override { return std::make_unique<FormatConstraint>(*this); }

  void accept(Token token) override {
    if (!matcher().accept(token)) fail(ErrorCode::internal, "the format does not allow the chosen token {}", token);
  }

  void fill(std::span<std::uint32_t> mask) override {
    const std::chrono::nanoseconds start = thread_time();
    matcher().fill(mask);
    if (thread_time() - start > kTimeForOneMask) {
      fail(ErrorCode::invalid_argument, "the format is too complex: finding the next tokens took over {} seconds",
           kTimeForOneMask.count());
    }
    if (std::ranges::all_of(mask, [](std::uint32_t word) { return word == 0; })) {
      fail(ErrorCode::invalid_argument, "no token of the model can continue the output within the format");
    }
  }

 private:
  Matcher& matcher() {
    if (!format_->is_done()) {
      fail(ErrorCode::invalid_argument, "the format was not compiled within {} seconds", kCompilingTime.count());
    }
    return matcher_ ? *matcher_ : matcher_.emplace(format_->get());
  }

  std::shared_ptr<const PendingFormat> format_;
  int vocabulary_;
  std::chrono::steady_clock::time_point deadline_ = std::chrono::steady_clock::now() + kCompilingTime;
  std::optional<Matcher> matcher_;
};

}  // namespace

Formats::Formats(const std::optional<Tokenizer>& tokenizer, int vocabulary, const std::vector<Token>& end_tokens)
    : vocabulary_(vocabulary) {
  if (tokenizer && !end_tokens.empty()) cache_.emplace(*tokenizer, vocabulary, end_tokens);
}

std::unique_ptr<Constraint> Formats::constrain(OutputFormat format) {
  if (!cache_) fail(ErrorCode::unsupported, "a format needs a model with a tokenizer and an end-of-sequence token");
  return std::make_unique<FormatConstraint>(cache_->find(std::move(format)), vocabulary_);
}

}  // namespace bolide
