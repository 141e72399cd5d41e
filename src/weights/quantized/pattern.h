// The patterns by which quantization settings name layers.
#pragma once

#include <functional>
#include <string>

namespace bolide {

// Tells whether a path such as model.layers.0.mlp.up_proj matches.
using NamePattern = std::function<bool(const std::string& path)>;

// As in a shell, except that dots are not special.
NamePattern glob_pattern(std::string glob);
// Matches from the start of the path, as Python's re.match does. Errors begin with `what`.
NamePattern regex_pattern(const std::string& regex, const std::string& what);

}  // namespace bolide
