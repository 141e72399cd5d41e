#include <fmt/core.h>

#include "bolide/watermark.h"
#include "cli/commands.h"
#include "cli/input.h"
#include "cli/terminal.h"

namespace bolide::cli {

int run_detect(const DetectCommand& command) {
  // Four standard deviations, as in the watermark's paper.
  constexpr double kSignificance = 3.2e-5;
  const std::string text = command.text_file ? read_text_file(*command.text_file) : read_input();
  const WatermarkScore score = detect_watermark(command.engine, text, command.watermark);
  const bool is_marked = score.p_value < kSignificance;
  if (command.json) {
    print(fmt::format(R"({{"watermarked": {}, "pairs": {}, "green": {}, "z": {}, "p_value": {}}})", is_marked,
                      score.pairs, score.green, score.z, score.p_value) +
          '\n');
  } else {
    print(fmt::format("{}: {} of {} distinct token pairs are green, z = {:.2f}, p = {:.2g}\n",
                      is_marked ? "watermarked" : "no watermark found", score.green, score.pairs, score.z,
                      score.p_value));
  }
  return 0;
}

}  // namespace bolide::cli
