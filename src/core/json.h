// JSON that keeps its key order, which chat templates and tool prompts depend on. Only the declaration is included
// here: a source file that looks inside a value includes <nlohmann/json.hpp> itself.
#pragma once

#include <filesystem>
#include <nlohmann/json_fwd.hpp>
#include <string_view>

#include "bolide/error.h"

namespace bolide {

using Json = nlohmann::ordered_json;

inline constexpr int kMaxJsonDepth = 128;

// Fails with `code` and a message that begins with `what`. Takes linear time even for objects with many keys.
Json parse_json(std::string_view text, std::string_view what, ErrorCode code);

Json read_json(const std::filesystem::path& path);

}  // namespace bolide
