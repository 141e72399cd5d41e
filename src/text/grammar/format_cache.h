// Compiles formats on threads of its own, which start with the first of them, and keeps those used most recently.
// Every method may be called from any thread.
#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <exception>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <unordered_map>
#include <vector>

#include "text/grammar/matcher.h"

namespace bolide {

// A format on its way to being compiled. That is skipped if nobody holds it any more.
class PendingFormat {
 public:
  bool is_done() const { return is_done_; }
  // Once it is done. Throws what the compiler threw.
  const std::shared_ptr<const CompiledFormat>& get() const;

 private:
  friend class FormatCache;

  OutputFormat format_;
  std::shared_ptr<const CompiledFormat> compiled_;
  std::exception_ptr failure_;
  std::atomic<bool> is_done_ = false;
  std::atomic<std::int64_t> last_use_ = 0;
};

class FormatCache {
 public:
  static constexpr std::size_t kMaxSourceBytes = 1 << 20;
  static constexpr std::size_t kMaxKept = 256;

  // See FormatCompiler. The tokenizer outlives the cache.
  FormatCache(const Tokenizer& tokenizer, int vocabulary, std::vector<Token> end_tokens);
  ~FormatCache();

  // Does not wait. Fails if the format is too large, is not UTF-8 or has fields that its kind does not use.
  std::shared_ptr<const PendingFormat> find(OutputFormat format);

 private:
  void work();
  void compile(PendingFormat& pending);
  void keep(std::shared_ptr<PendingFormat> done);

  const Tokenizer& tokenizer_;
  const int vocabulary_;
  const std::vector<Token> end_tokens_;
  std::once_flag has_compiler_;
  std::optional<FormatCompiler> compiler_;

  std::mutex kept_mutex_;
  std::vector<std::shared_ptr<PendingFormat>> kept_;

  std::mutex mutex_;
  std::condition_variable wake_;
  std::unordered_map<std::string, std::weak_ptr<PendingFormat>> known_;
  std::deque<std::weak_ptr<PendingFormat>> queue_;
  std::int64_t uses_ = 0;
  bool stopping_ = false;
  std::vector<std::thread> threads_;
};

}  // namespace bolide
