// For the Python tests. Errors go to standard error, with status 1.
//
// read_gguf weight FILE NAME ROWS COLUMNS STEP  The format on a line, then the float32 values, STEP rows at a time.
// read_gguf endings FILE  The tokens that end generation.
// read_gguf prompts FILE  For each line {text} or {roles, contents, tools}: [ids, prompt, decoded].
#include <algorithm>
#include <iostream>

#include "core/error.h"
#include "core/quantized.h"
#include "engine/text_model.h"
#include "weights/checkpoint.h"
#include "weights/gguf/header.h"

namespace bolide {
namespace {

void write_weight(const Checkpoint& checkpoint, const std::string& name, int rows, int columns, int step) {
  const WeightPtr stored = checkpoint.weight(name, {rows, columns});
  std::cout << (stored->format() ? to_string(*stored->format()) : name_of(stored->dtype())) << "\n";
  const WeightPtr weight = dequantized(converted(stored, DType::f32));
  std::string values(weight->bytes(), '\0');
  for (int row = 0; row < rows; row += step) {
    weight->read(row, std::min(step, rows - row), reinterpret_cast<std::byte*>(&values[row * weight->row_bytes()]));
  }
  std::cout << values;
}

Prompt parse_prompt(const Config& request) {
  if (const auto text = request.text("text")) return *text;
  Chat chat{.tools_json = request.text("tools").value_or("")};
  const auto roles = request.texts("roles"), contents = request.texts("contents");
  for (std::size_t i = 0; i < roles.size(); ++i) chat.messages.push_back({roles[i], contents.at(i)});
  return chat;
}

void write_prompts(const TextModel& model) {
  for (std::string line; std::getline(std::cin, line);) {
    const auto [tokens, text, reply] = model.encode(parse_prompt(Config::parse(line, "the request")), std::nullopt);
    std::cout << fmt::format("[{},{},{}]\n", list_text({tokens.begin(), tokens.end()}), gguf::json_string(*text),
                             gguf::json_string(model.tokenizer()->decode(tokens)));
  }
}

void run(const std::vector<std::string>& words) {
  if (words.at(0) == "prompts") return write_prompts(TextModel(TextSource(words.at(1)), true));
  const Checkpoint checkpoint = Checkpoint::open_gguf(words.at(1));
  if (words[0] == "weight") {
    write_weight(checkpoint, words.at(2), std::stoi(words.at(3)), std::stoi(words.at(4)), std::stoi(words.at(5)));
  } else {
    for (const Token token : checkpoint.generation().eos_tokens) std::cout << token << "\n";
  }
}

}  // namespace
}  // namespace bolide

int main(int count, char** arguments) try {
  bolide::run({arguments + 1, arguments + count});
} catch (const bolide::Error& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
