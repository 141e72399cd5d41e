// What the names of GGUF files say: which files are the parts of one model, and which model a user's choice means.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace bolide::gguf {

bool is_file(const std::filesystem::path& path);

// All parts in order, given any of them: "model-00002-of-00003.gguf". Any other name is its own only part.
std::vector<std::string> parts_of(const std::string& name);

// The first part of each model among `files` that `choice` means, sorted. A choice is a file's name, or a quantization
// such as Q4_K_M in either case; the empty one means all. Vision projectors are not models.
std::vector<std::string> models_among(const std::vector<std::string>& files, std::string_view choice);

// The only such model. Otherwise fails, listing the choices that `place` has.
std::string choose(const std::vector<std::string>& files, std::string_view choice, std::string_view place);

}  // namespace bolide::gguf
