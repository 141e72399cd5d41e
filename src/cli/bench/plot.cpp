#include "cli/bench/plot.h"

#include <fmt/core.h>

#include <cmath>

#include "server/json_writer.h"

namespace bolide::cli {
namespace {

constexpr double kPanelWidth = 380, kPanelHeight = 280, kPanelTop = 84;
constexpr double kShortestMs = 0.01;  // Tokens that arrive together have no place on a logarithmic axis.

struct Curve {
  std::string_view name;
  std::string_view color;
  double Spread::* value;
};
constexpr Curve kCurves[] = {
    {"median", "#0072b2", &Spread::median}, {"p90", "#009e73", &Spread::p90}, {"p99", "#d55e00", &Spread::p99}};

struct Panel {
  std::string_view title;
  double left;
  double limit_ms;
  std::optional<Spread> Timing::* spread;
  double ReplayResult::* share;
};

std::string xml_text(std::string_view text) {
  const bool valid = server::is_utf8(text);
  std::string escaped;
  for (const unsigned char byte : text) {
    if (byte == '&' || byte == '<' || byte == '>') {
      escaped += fmt::format("&#{};", int{byte});
    } else {
      escaped += byte < ' ' || (byte > '~' && !valid) ? '?' : static_cast<char>(byte);
    }
  }
  return escaped;
}

std::string label_at(double x, double y, std::string_view text, std::string_view attributes) {
  return fmt::format("<text x='{:.1f}' y='{:.1f}' {}>{}</text>\n", x, y, attributes, xml_text(text));
}

std::string line_from(double x, double y, double right, double down, std::string_view attributes) {
  return fmt::format("<path d='M{:.1f} {:.1f}l{:.1f} {:.1f}' {}/>\n", x, y, right, down, attributes);
}

// The least of 1, 2 and 5 times a power of ten that is at least `value`.
double round_step(double value) {
  const double power = std::pow(10, std::floor(std::log10(value)));
  return power * (value <= power ? 1 : value <= 2 * power ? 2 : value <= 5 * power ? 5 : 10);
}

std::string draw_panel(const Panel& panel, std::vector<ReplayResult> results) {
  double most_tokens = 0, shortest = panel.limit_ms, longest = panel.limit_ms;
  for (const ReplayResult& result : results)
    most_tokens = std::max(most_tokens, result.timing.output_tokens_per_second);
  std::erase_if(results, [&](const ReplayResult& result) { return !(result.timing.*panel.spread); });
  for (const ReplayResult& result : results) {
    shortest = std::min(shortest, (result.timing.*panel.spread)->median);
    longest = std::max(longest, (result.timing.*panel.spread)->p99);
  }
  const double step = round_step(most_tokens / 5);
  const int steps = static_cast<int>(most_tokens * 1.1 / step) + 1;
  const int lowest = static_cast<int>(std::floor(std::log10(std::max(shortest, kShortestMs))));
  const int highest = std::max(lowest + 1, static_cast<int>(std::ceil(std::log10(longest * 2.5))));
  const double bottom = kPanelTop + kPanelHeight, middle = panel.left + kPanelWidth / 2;
  const auto x_of = [&](double tokens) { return panel.left + kPanelWidth * tokens / (step * steps); };
  const auto y_of = [&](double ms) {
    return bottom - kPanelHeight * (std::log10(std::max(ms, kShortestMs)) - lowest) / (highest - lowest);
  };

  std::string svg = label_at(middle, kPanelTop - 12, panel.title, "text-anchor='middle' font-weight='bold'");
  svg += label_at(middle, bottom + 38, "Output tokens/s", "text-anchor='middle'");
  for (int index = 0; index <= steps; ++index) {
    svg += line_from(x_of(index * step), kPanelTop, 0, kPanelHeight, "stroke='#ddd'");
    svg += label_at(x_of(index * step), bottom + 18, fmt::format("{:g}", index * step), "text-anchor='middle'");
  }
  for (int power = lowest; power <= highest; ++power) {
    const double ms = std::pow(10, power);
    svg += line_from(panel.left, y_of(ms), kPanelWidth, 0, "stroke='#ddd'");
    svg += label_at(panel.left - 8, y_of(ms) + 4, fmt::format("{:g}", ms), "text-anchor='end'");
  }
  svg += line_from(panel.left, y_of(panel.limit_ms), kPanelWidth, 0, "stroke='#555' stroke-dasharray='5 4'");
  svg += label_at(panel.left + 5, y_of(panel.limit_ms) - 5, "limit", "fill='#555'");
  for (const Curve& curve : kCurves) {
    std::string points;
    for (const ReplayResult& result : results) {
      const double x = x_of(result.timing.output_tokens_per_second);
      const double y = y_of(*(result.timing.*panel.spread).*curve.value);
      points += fmt::format("{:.1f},{:.1f} ", x, y);
      svg += fmt::format("<circle cx='{:.1f}' cy='{:.1f}' r='3.5' fill='{}'/>\n", x, y, curve.color);
    }
    svg += fmt::format("<polyline points='{}' fill='none' stroke='{}' stroke-width='2'/>\n", points, curve.color);
  }
  for (const ReplayResult& result : results) {
    const double x = x_of(result.timing.output_tokens_per_second), y = y_of((result.timing.*panel.spread)->p99);
    constexpr std::string_view kSmall = "text-anchor='middle' font-size='11'";
    svg += label_at(x, y - 21, fmt::format("{:.3g}/s", result.rate), kSmall);
    svg += label_at(x, y - 9, fmt::format("{:.0f}%", std::floor(100 * result.*panel.share + 1e-9)), kSmall);
  }
  return svg;
}

}  // namespace

std::string latency_svg(std::string_view title, std::span<const ReplayResult> results, const ReplayOptions& options) {
  std::vector<ReplayResult> by_rate(results.begin(), results.end());
  std::ranges::sort(by_rate, {}, &ReplayResult::rate);
  std::string svg =
      "<svg xmlns='http://www.w3.org/2000/svg' width='940' height='450' viewBox='0 0 940 450' font-family='sans-serif' "
      "font-size='13' fill='#222'>\n<rect width='940' height='450' fill='white'/>\n";
  svg += label_at(70, 32, title, "font-size='15'");
  svg += draw_panel({"Time to first token, ms", 70, options.first_token_limit_ms, &Timing::first_token_ms,
                     &ReplayResult::first_token_share},
                    by_rate);
  svg += draw_panel({"Time between tokens, ms", 530, options.between_tokens_limit_ms, &Timing::between_tokens_ms,
                     &ReplayResult::between_tokens_share},
                    by_rate);
  double x = 70;
  for (const Curve& curve : kCurves) {
    svg += line_from(x, 428, 20, 0, fmt::format("stroke='{}' stroke-width='3'", curve.color));
    svg += label_at(x + 26, 432, curve.name, "");
    x += 95;
  }
  svg += label_at(910, 432, "Labels: requests a second, and their share within the limit", "text-anchor='end'");
  return svg + "</svg>\n";
}

}  // namespace bolide::cli
