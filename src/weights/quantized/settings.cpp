#include "weights/quantized/settings.h"

#include <algorithm>

#include "core/error.h"

namespace bolide {

std::string choice_of(const Config& settings, std::string_view key, std::string_view fallback,
                      std::initializer_list<std::string_view> supported) {
  const std::string found = settings.text(key).value_or(std::string(fallback));
  std::string lower = found, list;
  for (char& letter : lower) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  for (const std::string_view choice : supported) {
    if (choice == lower) return lower;
    list.append(list.empty() ? "" : ", ").append(choice);
  }
  fail(ErrorCode::unsupported, "{} is {:.100}; Bolide supports {}", settings.describe(key),
       found.empty() ? "missing" : found, list);
}

Code integer_code(const Config& settings, std::string_view key, std::initializer_list<int> supported) {
  const std::optional<int> bits = settings.integer(key);
  if (!bits) settings.reject(key, "a number of bits");
  std::string list;
  for (const int choice : supported) {
    if (choice == *bits) return choice == 8 ? Code::int8 : static_cast<Code>(choice - 2);
    list.append(list.empty() ? "" : ", ").append(std::to_string(choice));
  }
  fail(ErrorCode::unsupported, "{} is {}; Bolide supports {}", settings.describe(key), *bits, list);
}

void read_block(const Config& settings, std::string_view key, LayerScheme& layer) {
  const std::vector<int> block = settings.integers(key, {});
  if (block.size() != 2) settings.reject(key, "a block's rows and columns");
  layer.block_rows = block[0];
  layer.format.group = block[1];
}

void refuse_if_set(const Config& settings, std::string_view key) {
  const auto is = [&](std::string_view json) { return settings.equals(key, json); };
  if (settings.has(key) && !is("false") && !is("{}") && !is("[]")) {
    fail(ErrorCode::unsupported, "{} is not supported", settings.describe(key));
  }
}

}  // namespace bolide
