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
#include "weights/adapter.h"
#include "weights/folder.h"
#include "weights/gguf/names.h"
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
    "hf_quant_config.json",
    "quantize_config.json",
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

// Relative to the folder, and down to the subfolders in which repositories keep split files.
Names gguf_files_in(const std::filesystem::path& folder) {
  Names names;
  std::error_code unreadable;
  using Walk = std::filesystem::recursive_directory_iterator;
  for (Walk walk(folder, std::filesystem::directory_options::skip_permission_denied, unreadable); walk != Walk();
       ++walk) {
    if (walk.depth() > 0) walk.disable_recursion_pending();
    if (gguf::is_file(walk->path())) names.push_back(walk->path().lexically_relative(folder));
  }
  return names;
}

// Safetensors are preferred.
std::filesystem::path model_in(const std::filesystem::path& folder, const std::optional<std::string>& choice) {
  check_links(folder, kConfig);
  for (const char* name : kOptionalFiles) check_links(folder, name);
  if (!choice && (is_listed(folder / kWeights) || is_listed(folder / kIndex))) return folder;
  const Names files = gguf_files_in(folder);
  if (!choice && files.empty()) return folder;
  return folder / gguf::choose(files, choice.value_or(""), folder.string());
}

// Brings one revision into the cache. The optional files come first, then config.json, then the weights, and the
// reference moves last. So a snapshot that was interrupted is never taken for a whole one.
class Fetcher {
 public:
  Fetcher(const std::string& id, const HubOptions& options)
      : id_(id), options_(options), settings_(settings_from_environment()), cache_(settings_.cache, id) {}

  std::filesystem::path run() {
    const char* const config = options_.is_adapter ? kAdapterConfig : kConfig;
    const std::optional<std::string> cached = cache_.commit_of(options_.revision);
    const bool usable = cached && is_usable(*cached, options_.weights);
    if (options_.finds_gguf && cached && cached_gguf(*cached, "")) return run_gguf("");
    if (settings_.offline) {
      if (usable) return cache_.snapshot(*cached);
      fail_offline();
    }
    try {
      const std::optional<std::string> found =
          usable && is_commit(options_.revision) ? cached : resolve(config, usable);
      if (!found && options_.finds_gguf) return run_gguf("");
      if (!found)
        fail(ErrorCode::not_found, "the repository {} has no {} at revision '{}'", id_, config, options_.revision);
      const std::string& commit = *found;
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

  std::filesystem::path run_gguf(const std::string& choice) {
    const std::optional<std::string> cached = cache_.commit_of(options_.revision);
    const std::optional<std::string> usable = cached ? cached_gguf(*cached, choice) : std::nullopt;
    if (settings_.offline && !usable) fail_offline();
    try {
      const bool is_current =
          usable && (settings_.offline || is_commit(options_.revision) || resolve(*usable, true) == cached);
      return is_current ? cache_.snapshot(*cached) / *usable : fetch_gguf(choice);
    } catch (const Error& error) {
      if (!usable) throw;
      log(LogLevel::warning, "using the cached copy of {}, because {}", id_, error.what());
      return cache_.snapshot(*cached) / *usable;
    }
  }

 private:
  [[noreturn]] void fail_offline() const {
    fail(ErrorCode::not_found, "HF_HUB_OFFLINE is set, and the cache in {} has no whole copy of revision '{}'",
         settings_.cache.string(), options_.revision);
  }

  // The first part of the one model in the cache that `choice` means, if all of it is there.
  std::optional<std::string> cached_gguf(const std::string& commit, const std::string& choice) const {
    if (choice.empty() && !cache_.is_absent(commit, kConfig)) return std::nullopt;
    const Names models = gguf::models_among(gguf_files_in(cache_.snapshot(commit)), choice);
    const auto is_there = [&](const std::string& name) { return cache_.has(commit, name); };
    if (models.size() != 1 || !std::ranges::all_of(gguf::parts_of(models.front()), is_there)) return std::nullopt;
    return models.front();
  }

  std::filesystem::path fetch_gguf(const std::string& choice) {
    const auto [commit, files] = Remote(settings_, id_).list(options_.revision);
    if (choice.empty() && gguf::models_among(files, choice).empty()) {
      fail(ErrorCode::not_found, "the repository {} has no {} and no GGUF files at revision '{}'", id_, kConfig,
           options_.revision);
    }
    const Names parts = gguf::parts_of(gguf::choose(files, choice, id_));
    for (const std::string& part : parts) {
      if (!std::ranges::count(files, part))
        fail(ErrorCode::corrupt, "{} lacks {}, one of {} parts", id_, part, parts.size());
    }
    fetch(commit, parts, false);
    // This tells later runs that the bare id means this model, and not one that happens to be in the cache.
    if (choice.empty() && !std::ranges::count(files, kConfig)) cache_.mark_absent(commit, kConfig);
    cache_.set_commit(options_.revision, commit);
    return cache_.snapshot(commit) / parts.front();
  }

  bool is_usable(const std::string& commit, bool with_weights) const {
    if (options_.is_adapter) return cache_.has(commit, kAdapterConfig) && cache_.has(commit, kAdapterWeights);
    if (!cache_.has(commit, kConfig)) return false;
    if (!with_weights || cache_.has(commit, kWeights)) return true;
    try {
      return std::ranges::all_of(shards_in(cache_.snapshot(commit) / kIndex),
                                 [&](const auto& name) { return cache_.has(commit, name); });
    } catch (const Error&) {
      return false;  // The index is missing or broken, and a newer commit may have a good one.
    }
  }

  std::optional<std::string> resolve(const std::string& name, bool hurried) const {
    return Remote(settings_, id_).resolve(options_.revision, name, hurried);
  }

  void fetch_adapter(const std::string& commit, bool hurried) {
    fetch(commit, {kAdapterConfig, kAdapterWeights}, hurried);
    if (is_usable(commit, true)) return;
    fail(ErrorCode::unsupported, "{} has no {}: Bolide reads only safetensors weights", id_, kAdapterWeights);
  }

  void fetch_snapshot(const std::string& commit, bool hurried) {
    if (options_.is_adapter) return fetch_adapter(commit, hurried);
    fetch(commit, {std::begin(kOptionalFiles), std::end(kOptionalFiles)}, hurried);
    fetch(commit, {kConfig}, hurried);
    if (!options_.weights || is_usable(commit, true)) return;
    // As in transformers, the single file is preferred.
    fetch(commit, {kWeights}, hurried);
    if (cache_.has(commit, kWeights)) return;
    if (!cache_.has(commit, kIndex)) {
      fail(ErrorCode::unsupported,
           "{0} has neither {1} nor {2}: Bolide reads only safetensors weights, and GGUF files that are chosen as in "
           "{0}:Q4_K_M",
           id_, kWeights, kIndex);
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
  const std::size_t colon = options.is_adapter || std::filesystem::exists(model) ? model.npos : model.rfind(':');
  const std::string place = model.substr(0, colon);
  const auto choice = colon == model.npos ? std::nullopt : std::optional(model.substr(colon + 1));
  if (std::filesystem::exists(place)) {
    if (options.revision != HubOptions{}.revision) {
      fail(ErrorCode::invalid_argument,
           "revision '{}' was asked for, but '{}' is local, and only Hub models have revisions", options.revision,
           place);
    }
    if (std::filesystem::is_directory(place))
      return choice || options.finds_gguf ? hub::model_in(place, choice) : std::filesystem::path(place);
    if (options.is_adapter)
      fail(ErrorCode::invalid_argument, "'{}' is a file: give the folder that holds {}", place, kAdapterConfig);
    if (gguf::is_file(model)) return model;
    fail(ErrorCode::invalid_argument,
         "'{}' is a file: give a .gguf file, or the folder that holds config.json and the weights", place);
  }
  if (!choice && gguf::is_file(model)) {
    fail(ErrorCode::not_found, "the file '{}' does not exist", model);
  }
  if (!hub::is_hub_id(place)) fail(ErrorCode::not_found, "the folder '{}' does not exist", place);
  if (!hub::stays_inside(options.revision)) {
    fail(ErrorCode::invalid_argument, "revision '{}' is not a branch, a tag or a commit", options.revision);
  }
  try {
    hub::Fetcher fetcher(place, options);
    return choice ? fetcher.run_gguf(*choice) : fetcher.run();
  } catch (const Error& error) {
    // models/llama may be a mistyped path as well as a Hub id.
    if (error.code() != ErrorCode::not_found && error.code() != ErrorCode::io) throw;
    fail(error.code(), "there is no folder '{}', and {}", place, error.what());
  }
} catch (const std::filesystem::filesystem_error& error) {
  fail(ErrorCode::io, "cannot use {}: {}", error.path1().string(), error.code().message());
}

}  // namespace bolide
