// GGUF files, presented as the Hugging Face files that they were converted from. A path names any part of the model.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>

#include "weights/config.h"
#include "weights/tensors.h"

namespace bolide::gguf {

struct Model {
  // What config.json and generation_config.json would hold.
  Config config;
  // Unlike in transformers, GPT-2's matrices have a row for each output.
  std::shared_ptr<const Tensors> tensors;
};

Model open_model(const std::filesystem::path& path);

// Real headers, tokenizers included, end well within this.
inline constexpr std::int64_t kBeginningBytes = 32 << 20;

// Refuses an unsupported architecture or tensor type in the file `name`, whose beginning is at `path`. Other faults are
// left to open_model().
void check_beginning(const std::filesystem::path& path, const std::string& name);

// The contents of the files of these names.
struct TextFiles {
  std::string tokenizer;  // Empty if the model has none.
  std::string tokenizer_config;
};

TextFiles read_text_files(const std::filesystem::path& path);

}  // namespace bolide::gguf
