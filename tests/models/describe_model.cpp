// describe_model FOLDER: builds the graph of the folder's config.json, and prints its facts as JSON.
#include <fmt/core.h>

#include <exception>

#include "models/registry.h"
#include "ops/attention.h"

int main(int count, char** arguments) try {
  using namespace bolide;
  if (count != 2) throw std::runtime_error("usage: describe_model FOLDER");
  const Checkpoint checkpoint = Checkpoint::random(arguments[1]);
  const Model model = build_model(checkpoint, {.dtype = checkpoint.dtype()});
  std::string windows;
  for (const StateSpec& state : states_of(model.graph)) {
    windows += fmt::format("{}{}", windows.empty() ? "" : ", ", state.shape.window);
  }
  fmt::print(R"({{"architecture": "{}", "parameters": {}, "vocabulary": {}, "max_context": {}, "windows": [{}]}})",
             model.architecture, model.parameters, model.vocabulary, model.max_context, windows);
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
