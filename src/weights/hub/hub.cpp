#include "weights/hub/hub.h"

#include <algorithm>
#include <atomic>
#include <mutex>
#include <nlohmann/json.hpp>
#include <set>
#include <thread>
#include <vector>

#include "core/error.h"
#include "core/json.h"
#include "core/log.h"
#include "weights/hub/cache.h"

namespace bolide::hub {
namespace {

using Names = std::vector<std::string>;

constexpr std::size_t kParallelFiles = 8;
constexpr const char* kConfig = "config.json";
constexpr const char* kWeights = "model.safetensors";
constexpr const char* kIndex = "model.safetensors.index.json";
constexpr const char* kOptionalFiles[] = {
    "generation_config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "chat_template.jinja",
    "chat_template.json",
    "additional_chat_templates/tool_use.jinja",
    kIndex,
};

Names shards_in(const std::filesystem::path& index) {
  const Json json = read_json(index);
  if (!json.contains("weight_map") || !json["weight_map"].is_object() || json["weight_map"].empty()) {
    fail(ErrorCode::corrupt, "{} has no weight_map", index.string());
  }
  std::set<std::string> names;
  for (const auto& [tensor, shard] : json["weight_map"].get_ref<const Json::object_t&>()) {
    const auto* name = shard.get_ptr<const std::string*>();
    if (!name || !stays_inside(*name) || !name->ends_with(".safetensors")) {
      fail(ErrorCode::corrupt, "{} must name .safetensors files inside the repository, and does not for '{}'",
           index.string(), tensor);
    }
    names.insert(*name);
  }
  return {names.begin(), names.end()};
}

// Brings one revision into the cache. The optional files come first, then config.json, then the weights, and the
// reference moves last. So a snapshot that was interrupted is never taken for a whole one.
class Fetcher {
 public:
  Fetcher(const std::string& id, const HubOptions& options)
      : id_(id), options_(options), settings_(settings_from_environment()), cache_(settings_.cache, id) {}

  std::filesystem::path run() {
    const std::optional<std::string> cached = cache_.commit_of(options_.revision);
    const bool usable = cached && is_usable(*cached, options_.weights);
    if (settings_.offline) {
      if (usable) return cache_.snapshot(*cached);
      fail(ErrorCode::not_found, "HF_HUB_OFFLINE is set, and the cache in {} has no whole copy of revision '{}'",
           settings_.cache.string(), options_.revision);
    }
    try {
      const std::string commit = usable && is_commit(options_.revision) ? *cached : resolve(usable);
      fetch_snapshot(commit, usable && commit == *cached);
      // Looking at a new commit without its weights must not take the old one away from offline use.
      if (options_.weights || !cached || !is_usable(*cached, true)) cache_.set_commit(options_.revision, commit);
      return cache_.snapshot(commit);
    } catch (const Error& error) {
      if (!usable) throw;
      log(LogLevel::warning, "using the cached copy of {}, because {}", id_, error.what());
      return cache_.snapshot(*cached);
    }
  }

 private:
  bool is_usable(const std::string& commit, bool with_weights) const {
    if (!cache_.has(commit, kConfig)) return false;
    if (!with_weights || cache_.has(commit, kWeights)) return true;
    try {
      return std::ranges::all_of(shards_in(cache_.snapshot(commit) / kIndex),
                                 [&](const auto& name) { return cache_.has(commit, name); });
    } catch (const Error&) {
      return false;  // The index is missing or broken, and a newer commit may have a good one.
    }
  }

  std::string resolve(bool hurried) const {
    const std::optional<std::string> commit = Remote(settings_, id_).resolve(options_.revision, kConfig, hurried);
    if (!commit) {
      fail(ErrorCode::not_found, "the repository {} has no {} at revision '{}': Bolide needs a transformers checkpoint",
           id_, kConfig, options_.revision);
    }
    return *commit;
  }

  void fetch_snapshot(const std::string& commit, bool hurried) {
    fetch(commit, {std::begin(kOptionalFiles), std::end(kOptionalFiles)}, hurried);
    fetch(commit, {kConfig}, hurried);
    if (!options_.weights || is_usable(commit, true)) return;
    // As in transformers, the single file is preferred.
    fetch(commit, {kWeights}, hurried);
    if (cache_.has(commit, kWeights)) return;
    if (!cache_.has(commit, kIndex)) {
      fail(ErrorCode::unsupported, "{} has neither {} nor {}: Bolide reads only safetensors weights", id_, kWeights,
           kIndex);
    }
    const Names shards = shards_in(cache_.snapshot(commit) / kIndex);
    fetch(commit, shards, hurried);
    for (const std::string& shard : shards) {
      if (!cache_.has(commit, shard)) fail(ErrorCode::corrupt, "{} lacks {}, which its {} names", id_, shard, kIndex);
    }
  }

  // Afterwards each file is in the snapshot or marked absent. The first failure stops the other downloads.
  void fetch(const std::string& commit, Names names, bool hurried) {
    std::erase_if(names, [&](const auto& name) { return cache_.has(commit, name) || cache_.is_absent(commit, name); });
    std::atomic<std::size_t> next = 0;
    std::stop_source stop;
    std::exception_ptr error;
    const auto work = [&] {
      try {
        Remote remote(settings_, id_, stop.get_token());
        for (std::size_t i = next++; i < names.size() && !stop.stop_requested(); i = next++) {
          fetch_file(commit, names[i], hurried, remote, stop.get_token());
        }
      } catch (...) {
        if (stop.request_stop()) error = std::current_exception();
      }
    };
    {
      std::vector<std::jthread> workers(std::min(names.size(), kParallelFiles));
      for (std::jthread& worker : workers) worker = std::jthread(work);
    }
    if (error) std::rethrow_exception(error);
  }

  void fetch_file(const std::string& commit, const std::string& name, bool hurried, Remote& remote,
                  const std::stop_token& stop) {
    const std::optional<RemoteFile> file = remote.describe(commit, name, hurried);
    if (!file) return cache_.mark_absent(commit, name);
    cache_.store(*file, remote, stop, [&](const DownloadProgress& progress) {
      const std::scoped_lock lock(report_mutex_);
      if (options_.on_download) options_.on_download(progress);
    });
  }

  const std::string& id_;
  const HubOptions& options_;
  const Settings settings_;
  const Cache cache_;
  std::mutex report_mutex_;
};

}  // namespace
}  // namespace bolide::hub

namespace bolide {

std::filesystem::path locate_model(const std::string& model, const HubOptions& options) try {
  if (std::filesystem::is_directory(model)) {
    if (options.revision == HubOptions{}.revision) return model;
    fail(ErrorCode::invalid_argument,
         "revision '{}' was asked for, but '{}' is a folder, and only Hub models have revisions", options.revision,
         model);
  }
  if (std::filesystem::exists(model)) {
    fail(ErrorCode::invalid_argument, "'{}' is a file: give the folder that holds config.json and the weights", model);
  }
  if (!hub::is_hub_id(model)) fail(ErrorCode::not_found, "the folder '{}' does not exist", model);
  if (!hub::stays_inside(options.revision)) {
    fail(ErrorCode::invalid_argument, "revision '{}' is not a branch, a tag or a commit", options.revision);
  }
  try {
    return hub::Fetcher(model, options).run();
  } catch (const Error& error) {
    // models/llama may be a mistyped path as well as a Hub id.
    if (error.code() != ErrorCode::not_found && error.code() != ErrorCode::io) throw;
    fail(error.code(), "there is no folder '{}', and {}", model, error.what());
  }
} catch (const std::filesystem::filesystem_error& error) {
  fail(ErrorCode::io, "cannot use {}: {}", error.path1().string(), error.code().message());
}

}  // namespace bolide
