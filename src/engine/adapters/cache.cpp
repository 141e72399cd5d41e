#include "engine/adapters/cache.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "core/error.h"
#include "core/log.h"
#include "text/tokenizer/utf8.h"
#include "weights/hub/hub.h"

namespace bolide {
namespace {

void check_adapter_name(const std::string& name) {
  constexpr std::size_t kMostBytes = 256;
  if (name.empty() || name.size() > kMostBytes || tokenization::check_utf8(name).valid < name.size() ||
      std::ranges::any_of(name, [](unsigned char byte) { return byte < ' ' || byte == 0x7f; })) {
    fail(ErrorCode::invalid_argument, "an adapter's name should be 1 to {} bytes of UTF-8 without control characters",
         kMostBytes);
  }
}

// Null if none is eligible.
template <class Entries, class Eligible>
auto* oldest_of(const Entries& entries, const Eligible& is_eligible) {
  decltype(entries.begin()->second.get()) oldest = nullptr;
  for (const auto& [name, entry] : entries) {
    if (is_eligible(*entry) && (!oldest || entry->last_use < oldest->last_use)) oldest = entry.get();
  }
  return oldest;
}

}  // namespace

AdapterCache::AdapterCache(const Runner& runner, std::int64_t device_bytes, const EngineOptions& options)
    : device_bytes_(device_bytes),
      host_bytes_(options.adapter_host_memory),
      on_download_(options.on_download),
      packer_(runner.program(), runner.device().target(), device_bytes),
      memory_(runner.device(), device_bytes) {
  for (const auto& [name, source] : options.adapters) {
    if (entries_.contains(name)) fail(ErrorCode::invalid_argument, "the adapter name '{}' is given twice", name);
    load(name, source);
  }
}

void AdapterCache::check_enabled() const {
  if (device_bytes_ > 0) return;
  fail(ErrorCode::invalid_argument,
       "the engine has no room for adapters: start it with enable_adapters (--enable-lora)");
}

void AdapterCache::start(std::function<void()> on_settled) {
  on_settled_ = std::move(on_settled);
  if (device_bytes_ > 0) thread_ = std::thread([this] { serve(); });
}

void AdapterCache::stop() {
  {
    const Lock lock(mutex_);
    stopping_ = true;
  }
  wake_.notify_one();
  if (thread_.joinable()) thread_.join();
}

AdapterInfo AdapterCache::load(const std::string& name, const std::string& source) {
  check_enabled();
  check_adapter_name(name);
  auto entry = std::make_shared<Entry>();
  try {
    entry->folder = locate_model(source, {.finds_gguf = false, .is_adapter = true, .on_download = on_download_});
    entry->on_host = std::make_shared<AdapterImage>(packer_.pack(open_adapter(entry->folder)));
  } catch (const Error& error) {
    fail(error.code(), "cannot load the adapter '{}': {}", name, error.what());
  }
  const AdapterImage& image = *entry->on_host;
  entry->digest = image.digest;
  entry->info = {
      .name = name, .source = source, .rank = image.rank, .virtual_tokens = image.virtual_tokens, .bytes = image.bytes};

  // Both are freed after the lock is.
  std::shared_ptr<Entry> replaced;
  std::vector<std::shared_ptr<const AdapterImage>> evicted;
  const Lock lock(mutex_);
  entry->last_use = ++clock_;
  replaced = std::exchange(entries_[name], entry);
  if (replaced) replaced->on_device.reset();
  evicted = trim_host();
  return describe(*entry);
}

void AdapterCache::unload(const std::string& name) {
  std::shared_ptr<Entry> entry;
  const Lock lock(mutex_);
  entry = find(name);
  entry->on_device.reset();
  entries_.erase(name);
}

std::vector<AdapterInfo> AdapterCache::list() const {
  std::vector<AdapterInfo> infos;
  const Lock lock(mutex_);
  for (const auto& [name, entry] : entries_) infos.push_back(describe(*entry));
  return infos;
}

const std::shared_ptr<AdapterCache::Entry>& AdapterCache::find(const std::string& name) const {
  const auto found = entries_.find(name);
  if (found != entries_.end()) return found->second;
  check_adapter_name(name);
  fail(ErrorCode::not_found, "no adapter called '{}' is loaded", name);
}

AdapterInfo AdapterCache::describe(const Entry& entry) {
  AdapterInfo info = entry.info;
  info.on_host = entry.on_host != nullptr;
  info.on_device = entry.on_device != nullptr;
  return info;
}

std::shared_ptr<const AdapterClaim> AdapterCache::claim(const std::string& name) {
  const Lock lock(mutex_);
  const std::shared_ptr<Entry>& entry = find(name);
  entry->last_use = ++clock_;
  const auto claim = std::make_shared<AdapterClaim>(entry->digest, entry->info.virtual_tokens);
  if (entry->on_device) {
    claim->settle(entry->on_device, std::nullopt);
  } else {
    if (waiters_.size() == waiters_.capacity())
      std::erase_if(waiters_, [](const Waiter& waiter) { return waiter.claim.expired(); });
    waiters_.push_back({entry, claim});
    wake_.notify_one();
  }
  return claim;
}

std::vector<std::shared_ptr<const AdapterImage>> AdapterCache::trim_host() {
  std::int64_t bytes = 0;
  for (const auto& [name, entry] : entries_) bytes += entry->on_host ? entry->info.bytes : 0;
  std::vector<std::shared_ptr<const AdapterImage>> evicted;
  while (bytes > host_bytes_) {
    Entry& oldest = *oldest_of(entries_, [](const Entry& entry) { return entry.on_host != nullptr; });
    bytes -= oldest.info.bytes;
    evicted.push_back(std::move(oldest.on_host));
  }
  return evicted;
}

bool AdapterCache::evict_idle() {
  Entry* oldest = oldest_of(entries_, [](const Entry& entry) { return entry.on_device.use_count() == 1; });
  if (oldest) oldest->on_device.reset();
  return oldest != nullptr;
}

// Adapters in steady use would never be idle. So one at a time takes no new requests, and goes when its last one ends.
void AdapterCache::drain_oldest() {
  const auto is_placed = [](const Entry& entry) { return entry.on_device != nullptr; };
  const auto kept = std::ranges::count_if(entries_, [&](const auto& named) { return is_placed(*named.second); });
  if (kept > 0 && kept == memory_.count()) oldest_of(entries_, is_placed)->on_device.reset();
}

void AdapterCache::serve() {
  Lock lock(mutex_);
  while (wake_.wait(lock, [&] { return stopping_ || !waiters_.empty(); }), !stopping_) {
    const std::shared_ptr<Entry> entry = waiters_.front().entry;
    std::shared_ptr<const DeviceAdapter> adapter = entry->last_placed.lock();
    std::optional<Error> error;
    try {
      if (!adapter) adapter = bring(lock, *entry);
    } catch (const Error& failure) {
      error = failure;
    } catch (const std::bad_alloc&) {
      error.emplace(ErrorCode::out_of_memory,
                    fmt::format("the host has no memory for the adapter '{}'", entry->info.name));
    }
    if (!lock.owns_lock()) lock.lock();

    entry->last_placed = adapter;
    if (const auto named = entries_.find(entry->info.name); named != entries_.end() && named->second == entry) {
      entry->on_device = adapter;
    }
    std::erase_if(waiters_, [&](const Waiter& waiter) {
      const std::shared_ptr<AdapterClaim> claim = waiter.claim.lock();
      const bool is_settled = claim && waiter.entry == entry && (adapter || error);
      if (is_settled) claim->settle(adapter, error);
      return is_settled || !claim;
    });
    auto evicted = trim_host();
    lock.unlock();
    on_settled_();
    evicted.clear();
    lock.lock();
  }
}

// Null if nobody waits for it any longer. If this throws, the lock may be open.
std::shared_ptr<const DeviceAdapter> AdapterCache::bring(Lock& lock, Entry& entry) {
  // Room is freed wherever a request or a step lets go of an adapter, and none of those places should pay for a signal.
  constexpr auto kPollInterval = std::chrono::milliseconds(1);
  const auto is_wanted = [&](const Waiter& waiter) { return waiter.entry.get() == &entry && !waiter.claim.expired(); };
  std::shared_ptr<const AdapterImage> image = entry.on_host;
  while (!stopping_ && std::ranges::any_of(waiters_, is_wanted)) {
    lock.unlock();
    if (!image) image = read_again(entry);
    std::shared_ptr<const DeviceAdapter> adapter = memory_.place(*image);
    lock.lock();
    entry.on_host = image;
    if (adapter) return adapter;
    if (evict_idle()) continue;
    drain_oldest();
    wake_.wait_for(lock, kPollInterval);
  }
  return nullptr;
}

// The error goes to clients, who should not learn of the server's paths.
std::shared_ptr<const AdapterImage> AdapterCache::read_again(const Entry& entry) const {
  try {
    auto image = std::make_shared<const AdapterImage>(packer_.pack(open_adapter(entry.folder)));
    if (image->digest == entry.digest) return image;
  } catch (const Error& error) {
    log(LogLevel::error, "cannot read the adapter '{}' again: {}", entry.info.name, error.what());
    fail(ErrorCode::io, "the files of the adapter '{}' can no longer be read", entry.info.name);
  }
  fail(ErrorCode::io, "the files of the adapter '{}' have changed since it was loaded: load it again", entry.info.name);
}

std::vector<std::shared_ptr<const DeviceAdapter>> AdapterCache::place_random(int count, int rank) {
  if (count <= 0) return {};
  check_enabled();
  if (rank < 1 || rank > kMaxRank)
    fail(ErrorCode::invalid_argument, "the rank should be from 1 to {}, found {}", kMaxRank, rank);
  const AdapterImage image = packer_.pack(packer_.random_adapter(rank));
  {
    const Lock lock(mutex_);
    while (evict_idle()) continue;
  }
  std::vector<std::shared_ptr<const DeviceAdapter>> adapters;
  while (std::ssize(adapters) < count) {
    if (adapters.emplace_back(memory_.place(image))) continue;
    fail(ErrorCode::out_of_memory,
         "{} adapters of rank {} need {} bytes, but adapter_memory (--lora-memory) is only {}", count, rank,
         count * image.bytes, device_bytes_);
  }
  return adapters;
}

}  // namespace bolide
