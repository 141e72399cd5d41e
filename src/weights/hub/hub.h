// Finding a checkpoint: a local folder, or a Hugging Face Hub repository in the cache that huggingface_hub uses.
#pragma once

#include <filesystem>
#include <functional>
#include <string>

#include "bolide/options.h"

namespace bolide {

struct HubOptions {
  // A branch, a tag, a commit or a reference such as refs/pr/1.
  std::string revision = "main";
  // If false, only the configuration, the tokenizer, the chat templates and the index of shards are downloaded.
  bool weights = true;
  // If false, a GGUF file is used only if it is named or chosen.
  bool finds_gguf = true;
  // The folder or repository holds a PEFT adapter and not a model.
  bool is_adapter = false;
  // Called for each file that is downloaded, last with all of its bytes received. Several files may be under way at
  // once, and calls may come from other threads, but never two at a time.
  std::function<void(const DownloadProgress&)> on_download;
};

// Returns the folder that holds `model`, or its GGUF file, after downloading what the cache lacks. A GGUF file is
// downloaded whatever `options.weights` says. "PLACE:CHOICE" chooses among the GGUF files of a folder or a repository.
std::filesystem::path locate_model(const std::string& model, const HubOptions& options = {});

}  // namespace bolide
