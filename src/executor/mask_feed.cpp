#include "executor/mask_feed.h"

#include <algorithm>
#include <chrono>
#include <cstring>
#include <utility>

#include "core/host.h"

namespace bolide {
namespace {

using std::chrono::microseconds;

// How long the device may stand idle for a mask, if that holds up other sequences and if it does not.
constexpr microseconds kPatienceInCompany{200};
constexpr microseconds kPatienceAlone{10'000};
constexpr microseconds kPollInterval{20};

}  // namespace

MaskFeed::~MaskFeed() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  wake_.notify_all();
  for (std::thread& worker : workers_) worker.join();
}

void MaskFeed::prepare(std::span<GuidedChoice> guided, StepPlan& plan) {
  if (!masks_) {
    row_bytes_ = guided.front().guide->mask_words() * sizeof(std::uint32_t);
    const auto bytes = static_cast<std::int64_t>(row_bytes_ * runner_.program().limits.spans);
    try {
      staging_ = runner_.device().allocate_staging(bytes);
      masks_ = runner_.device().allocate(bytes);
    } catch (const Error& error) {
      if (error.code() != ErrorCode::out_of_memory) throw;
      for (GuidedChoice& each : guided) each.failure = error;
      return;
    }
    std::memset(staging_.get(), 0, bytes);
    for (int count = std::clamp(usable_cores() - 2, 2, 12); count > 0; --count)
      workers_.emplace_back([this] { work(); });
  }
  for (std::size_t row = 0; row < guided.size(); ++row) {
    plan.choices[guided[row].choice].allowed = reinterpret_cast<const std::uint32_t*>(masks_.get() + row * row_bytes_);
  }
  start(guided);
}

void MaskFeed::start(std::span<GuidedChoice> guided) {
  if (!masks_) return;
  std::unique_lock lock(mutex_);
  for (const GuidedChoice& each : guided) {
    if (each.guide->start()) queue_.push_back(each.guide);
  }
  const std::size_t queued = queue_.size();
  lock.unlock();
  for (std::size_t i = 0; i < std::min(queued, workers_.size()); ++i) wake_.notify_one();
}

bool MaskFeed::collect(std::span<GuidedChoice> guided) {
  bool is_awaited = false;
  for (std::size_t row = 0; row < guided.size(); ++row) {
    GuidedChoice& each = guided[row];
    if (each.has_mask || each.failure) continue;
    if (each.guide->is_working()) {
      is_awaited = true;
    } else if (each.guide->is_done()) {
      each.failure = each.guide->failure();
      each.has_mask = !each.failure;
      if (each.has_mask) std::memcpy(staging_.get() + row * row_bytes_, each.guide->mask().data(), row_bytes_);
    }
  }
  return is_awaited;
}

void MaskFeed::deliver(std::span<GuidedChoice> guided, const StepPlan& plan, double seconds_left) {
  if (!masks_) return;
  const auto collect_for = [&](const auto& patience) {
    for (const auto start = std::chrono::steady_clock::now(); collect(guided);) {
      if (std::chrono::steady_clock::now() - start >= patience()) return false;
      std::this_thread::sleep_for(kPollInterval);
    }
    return true;
  };
  // Masks that come while the body runs cost nothing, since the sampler is then queued in time.
  const std::chrono::duration<double> body(runner_.device().is_asynchronous() ? seconds_left : 0);
  if (!collect_for([&] { return body; })) {
    runner_.wait_for_body();
    collect_for([&] {
      const bool is_alone = guided.size() == plan.spans.size() && std::ranges::none_of(guided, &GuidedChoice::has_mask);
      return is_alone ? kPatienceAlone : kPatienceInCompany;
    });
  }
  runner_.device().copy(masks_.get(), staging_.get(), static_cast<std::int64_t>(guided.size() * row_bytes_));
}

void MaskFeed::work() {
  while (true) {
    std::unique_lock lock(mutex_);
    wake_.wait(lock, [&] { return stopping_ || !queue_.empty(); });
    if (stopping_) return;
    const std::shared_ptr<Guide> guide = std::move(queue_.front());
    queue_.pop_front();
    lock.unlock();
    guide->work();
  }
}

}  // namespace bolide
