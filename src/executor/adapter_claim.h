// A job's hold on its adapter. The job waits aside, without holding up others, until another thread settles the claim.
#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "bolide/error.h"
#include "runtime/adapter_feed.h"

namespace bolide {

class AdapterClaim {
 public:
  AdapterClaim(std::string digest, int virtual_tokens) : digest_(std::move(digest)), virtual_tokens_(virtual_tokens) {}

  // Stands for the adapter's content in prefix keys.
  const std::string& digest() const { return digest_; }
  int virtual_tokens() const { return virtual_tokens_; }

  // Called once, with one or the other.
  void settle(std::shared_ptr<const DeviceAdapter> adapter, std::optional<Error> error) {
    adapter_ = std::move(adapter);
    error_ = std::move(error);
    is_settled_ = true;
  }
  bool is_settled() const { return is_settled_; }
  // These two are for a claim that is settled.
  const DeviceAdapter* adapter() const { return adapter_.get(); }
  const std::optional<Error>& error() const { return error_; }

 private:
  const std::string digest_;
  const int virtual_tokens_;
  std::shared_ptr<const DeviceAdapter> adapter_;
  std::optional<Error> error_;
  std::atomic<bool> is_settled_ = false;
};

}  // namespace bolide
