#include "text/grammar/format_cache.h"

#include <algorithm>
#include <utility>

#include "core/error.h"
#include "text/tokenizer/utf8.h"

namespace bolide {
namespace {

// With two, one slow format does not hold up the others.
constexpr std::size_t kCompilingThreads = 2;
constexpr std::size_t kMaxQueuedFormats = 4096;
constexpr std::size_t kMaxKeptBytes = std::size_t{512} << 20;
constexpr std::size_t kMaxAfterBytes = 256;
constexpr int kMaxPartDepth = 8;

void append_text(std::string_view text, std::string& key) {
  if (key.size() + text.size() > FormatCache::kMaxSourceBytes) {
    fail(ErrorCode::invalid_argument, "the format is larger than the limit of {} bytes", FormatCache::kMaxSourceBytes);
  }
  if (tokenization::check_utf8(text).valid != text.size()) {
    fail(ErrorCode::invalid_argument, "the format is not valid UTF-8");
  }
  key += fmt::format("{}:{}", text.size(), text);
}

void append_format(const OutputFormat& format, int depth, std::string& key) {
  using Kind = OutputFormat::Kind;
  const auto refuse_if = [](bool is_wrong, std::string_view what) {
    if (is_wrong) fail(ErrorCode::invalid_argument, "a format cannot have {}", what);
  };
  refuse_if(!format.source.empty() && (format.kind == Kind::json || format.kind == Kind::choice),
            "a `source` if its kind is json or choice");
  refuse_if(!format.choices.empty() && format.kind != Kind::choice, "`choices` unless its kind is choice");
  refuse_if(!format.parts.empty() && format.kind != Kind::ebnf, "`parts` unless its kind is ebnf");
  refuse_if(!format.after.empty() && depth > 0, "an `after` if it is a part");
  refuse_if(format.after.size() > kMaxAfterBytes, fmt::format("an `after` of over {} bytes", kMaxAfterBytes));
  refuse_if(depth > kMaxPartDepth, fmt::format("parts that nest over {} deep", kMaxPartDepth));

  key += fmt::format("{},{},{},", static_cast<int>(format.kind), format.choices.size(), format.parts.size());
  append_text(format.source, key);
  append_text(format.after, key);
  for (const std::string& choice : format.choices) append_text(choice, key);
  for (const OutputFormat& part : format.parts) append_format(part, depth + 1, key);
}

}  // namespace

const std::shared_ptr<const CompiledFormat>& PendingFormat::get() const {
  if (failure_) std::rethrow_exception(failure_);
  return compiled_;
}

FormatCache::FormatCache(const Tokenizer& tokenizer, int vocabulary, std::vector<Token> end_tokens)
    : tokenizer_(tokenizer), vocabulary_(vocabulary), end_tokens_(std::move(end_tokens)) {}

FormatCache::~FormatCache() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  wake_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

std::shared_ptr<const PendingFormat> FormatCache::find(OutputFormat format) {
  std::string key;
  append_format(format, 0, key);

  const std::lock_guard lock(mutex_);
  const auto known = known_.find(key);
  std::shared_ptr<PendingFormat> pending = known == known_.end() ? nullptr : known->second.lock();
  if (!pending) {
    if (queue_.size() >= kMaxQueuedFormats) {
      fail(ErrorCode::overloaded, "the queue is full: {} formats are waiting to be compiled", queue_.size());
    }
    std::erase_if(known_, [](const auto& entry) { return entry.second.expired(); });
    pending = std::make_shared<PendingFormat>();
    pending->format_ = std::move(format);
    known_[std::move(key)] = queue_.emplace_back(pending);
    while (threads_.size() < kCompilingThreads) threads_.emplace_back([this] { work(); });
    wake_.notify_one();
  }
  pending->last_use_ = ++uses_;
  return pending;
}

void FormatCache::work() {
  while (true) {
    std::unique_lock lock(mutex_);
    wake_.wait(lock, [&] { return stopping_ || !queue_.empty(); });
    if (stopping_) return;
    std::shared_ptr<PendingFormat> pending = queue_.front().lock();
    queue_.pop_front();
    lock.unlock();
    if (!pending) continue;
    compile(*pending);
    keep(std::move(pending));
  }
}

void FormatCache::compile(PendingFormat& pending) {
  try {
    std::call_once(has_compiler_, [&] { compiler_.emplace(tokenizer_, vocabulary_, end_tokens_); });
    pending.compiled_ = compiler_->compile(std::exchange(pending.format_, {}));
  } catch (const std::exception&) {
    pending.failure_ = std::current_exception();
  }
  pending.is_done_ = true;
}

// Formats grow as they are used, so all are weighed again. Refusals are kept too: they can be as slow to find.
void FormatCache::keep(std::shared_ptr<PendingFormat> done) {
  const std::lock_guard lock(kept_mutex_);
  kept_.push_back(std::move(done));
  std::vector<std::pair<std::int64_t, std::shared_ptr<PendingFormat>>> by_use;
  for (const auto& kept : std::exchange(kept_, {})) by_use.emplace_back(kept->last_use_.load(), kept);
  std::sort(by_use.rbegin(), by_use.rend());
  std::size_t bytes = 0;
  for (const auto& [use, kept] : by_use) {
    if (kept->compiled_) bytes += memory_bytes(*kept->compiled_);
    if (bytes > kMaxKeptBytes || kept_.size() == kMaxKept) break;
    kept_.push_back(kept);
  }
}

}  // namespace bolide
