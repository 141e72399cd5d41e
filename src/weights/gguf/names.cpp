#include "weights/gguf/names.h"

#include <algorithm>
#include <cctype>
#include <set>

#include "core/error.h"

namespace bolide::gguf {
namespace {

constexpr std::string_view kExtension = ".gguf", kPartPattern = "-#####-of-#####.gguf";

bool is_part(std::string_view name) {
  const auto fits = [](char byte, char wanted) { return wanted == '#' ? byte >= '0' && byte <= '9' : byte == wanted; };
  return name.size() >= kPartPattern.size() &&
         std::ranges::equal(name.substr(name.size() - kPartPattern.size()), kPartPattern, fits);
}

std::string stem_of(const std::string& name) {
  return name.substr(0, name.size() - (is_part(name) ? kPartPattern : kExtension).size());
}

int part_count(const std::string& name) { return std::stoi(name.substr(name.size() - kExtension.size() - 5)); }

std::string part_name(const std::string& name, int number) {
  return fmt::format("{}-{:05}-of-{:05}.gguf", stem_of(name), number, part_count(name));
}

std::string first_part(const std::string& name) { return is_part(name) ? part_name(name, 1) : name; }

// In lower case, with a dash for every separator and at both ends. Underscores belong to names such as Q4_K_M.
std::string words_of(std::string text) {
  for (char& byte : text) {
    byte = byte == '.' || byte == '/' ? '-' : static_cast<char>(std::tolower(static_cast<unsigned char>(byte)));
  }
  return "-" + text + "-";
}

}  // namespace

bool is_file(const std::filesystem::path& path) {
  std::error_code ignored;
  return path.extension() == kExtension && !std::filesystem::is_directory(path, ignored);
}

std::vector<std::string> parts_of(const std::string& name) {
  if (!is_part(name) || part_count(name) == 0) return {name};
  std::vector<std::string> parts;
  for (int number = 1; number <= part_count(name); ++number) parts.push_back(part_name(name, number));
  return parts;
}

std::vector<std::string> models_among(const std::vector<std::string>& files, std::string_view choice) {
  const std::string wanted = words_of(std::string(choice));
  std::set<std::string> models;
  for (const std::string& file : files) {
    if (!file.ends_with(kExtension)) continue;
    if (file == choice) return {first_part(file)};
    const std::string words = words_of(stem_of(file));
    if (words.find("mmproj") != words.npos) continue;
    if (choice.empty() || words.find(wanted) != words.npos || words.ends_with("_" + wanted.substr(1)) ||
        file.ends_with(fmt::format("/{}", choice))) {
      models.insert(first_part(file));
    }
  }
  return {models.begin(), models.end()};
}

std::string choose(const std::vector<std::string>& files, std::string_view choice, std::string_view place) {
  std::vector<std::string> models = models_among(files, choice);
  if (models.size() == 1) return models.front();
  const bool is_ambiguous = !models.empty();
  if (!is_ambiguous) models = models_among(files, "");
  if (models.empty()) fail(ErrorCode::not_found, "{} has no GGUF files", place);
  std::string list;
  for (const std::string& model : models) list.append(list.empty() ? "" : ", ").append(model);
  const std::string subject = choice.empty() ? "" : fmt::format(" for '{}'", choice);
  fail(ErrorCode::invalid_argument,
       "{} has {} GGUF models{}. Write {}:CHOICE, with the name or the quantization of: {}", place,
       is_ambiguous ? std::to_string(models.size()) : "no", subject, place, list);
}

}  // namespace bolide::gguf
