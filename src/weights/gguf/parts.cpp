#include "weights/gguf/parts.h"

#include "core/error.h"
#include "weights/folder.h"
#include "weights/gguf/gguf.h"
#include "weights/gguf/names.h"

namespace bolide::gguf {
namespace {

std::filesystem::path find_first_part(const std::filesystem::path& any_part) {
  const std::vector<std::string> names = parts_of(any_part.string());
  for (std::size_t i = 0; names.size() > 1 && i < names.size(); ++i) {
    if (!is_listed(names[i])) fail(ErrorCode::not_found, "{} is missing: part {} of {}", names[i], i + 1, names.size());
  }
  return names.front();
}

}  // namespace

Parts::Parts(const std::filesystem::path& any_part) : path(find_first_part(any_part)), header(path) {
  const std::vector<std::string> names = parts_of(path.string());
  const auto add = [&](const Header& part, std::size_t index) {
    const std::size_t count = std::max(part.metadata().integer("split.count", {.min = 0}).value_or(1), 1);
    const std::size_t number = part.metadata().integer("split.no", {.min = 0}).value_or(0);
    if (count != names.size() || number != index) {
      fail(ErrorCode::corrupt,
           "{} is named as part {} of {}, but holds part {} of {}: keep the names NAME-{:05}-of-{:05}.gguf",
           names[index], index + 1, names.size(), number + 1, count, number + 1, count);
    }
    for (const TensorEntry& tensor : part.tensors()) {
      if (!tensors.emplace(tensor.name, tensor).second) {
        fail(ErrorCode::corrupt, "{} has a second tensor called {:.100}", names[index], tensor.name);
      }
    }
  };
  add(header, 0);
  for (std::size_t index = 1; index < names.size(); ++index) add(Header(names[index]), index);
  const auto expected = header.metadata().integer("split.tensors.count", {.min = 0});
  if (names.size() > 1 && expected && *expected != std::ssize(tensors)) {
    fail(ErrorCode::corrupt, "the {} parts of {} should hold {} tensors, found {}", names.size(), path.string(),
         *expected, tensors.size());
  }
}

Model open_model(const std::filesystem::path& path) {
  const Parts parts(path);
  const Config config = translate_config(parts);
  return {config, translate_tensors(parts, config)};
}

void check_beginning(const std::filesystem::path& path, const std::string& name) try {
  const Header header(path, name);
  refuse_other_architectures(header.metadata());
  for (const TensorEntry& tensor : header.tensors()) type_of(tensor, name);
} catch (const Error& error) {
  if (error.code() == ErrorCode::unsupported) throw;
}

}  // namespace bolide::gguf
