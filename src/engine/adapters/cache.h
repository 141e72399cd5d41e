// The adapters that an engine has loaded, by name. Each is always in its files, and may also be in the host's memory
// and in the device's, both of which give up the one that was used longest ago.
//
// A thread of its own brings adapters to the device, in the order that requests claimed them, so the step loop never
// reads or copies one. Every method may be called from any thread.
#pragma once

#include <condition_variable>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "bolide/inspect.h"
#include "engine/adapters/image.h"
#include "engine/adapters/memory.h"
#include "executor/adapter_claim.h"
#include "runtime/runner.h"

namespace bolide {

class AdapterCache {
 public:
  // Loads the options' adapters. With no bytes of the device, it costs nothing and refuses to load any.
  AdapterCache(const Runner& runner, std::int64_t device_bytes, const EngineOptions& options);
  ~AdapterCache() { stop(); }

  // `on_settled` is called, on the cache's thread, after claims that had to wait have been settled.
  void start(std::function<void()> on_settled);
  void stop();

  // As the methods of Engine.
  AdapterInfo load(const std::string& name, const std::string& source);
  void unload(const std::string& name);
  std::vector<AdapterInfo> list() const;

  // Never waits. Fails with not_found. Dropping the claim withdraws it.
  std::shared_ptr<const AdapterClaim> claim(const std::string& name);
  // Distinct copies of one random adapter, for timing. No request may be open.
  std::vector<std::shared_ptr<const DeviceAdapter>> place_random(int count, int rank);

 private:
  struct Entry {
    AdapterInfo info;
    std::filesystem::path folder;
    std::string digest;
    std::uint64_t last_use = 0;
    std::shared_ptr<const AdapterImage> on_host;
    std::shared_ptr<const DeviceAdapter> on_device;
    std::weak_ptr<const DeviceAdapter> last_placed;  // Outlasts `on_device` while requests still use it.
  };
  struct Waiter {
    std::shared_ptr<Entry> entry;  // May have been unloaded or replaced since.
    std::weak_ptr<AdapterClaim> claim;
  };
  using Lock = std::unique_lock<std::mutex>;

  void check_enabled() const;
  const std::shared_ptr<Entry>& find(const std::string& name) const;
  static AdapterInfo describe(const Entry& entry);
  std::vector<std::shared_ptr<const AdapterImage>> trim_host();
  bool evict_idle();
  void drain_oldest();

  void serve();
  std::shared_ptr<const DeviceAdapter> bring(Lock& lock, Entry& entry);
  std::shared_ptr<const AdapterImage> read_again(const Entry& entry) const;

  const std::int64_t device_bytes_, host_bytes_;
  const std::function<void(const DownloadProgress&)> on_download_;
  const AdapterPacker packer_;
  AdapterMemory memory_;
  std::function<void()> on_settled_;

  mutable std::mutex mutex_;
  std::condition_variable wake_;
  std::map<std::string, std::shared_ptr<Entry>> entries_;
  std::vector<Waiter> waiters_;
  std::uint64_t clock_ = 0;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace bolide
