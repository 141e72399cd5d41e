#include "text/reply/call_ids.h"

#include <fmt/core.h>

#include <cstdint>
#include <random>

namespace bolide::reply {
namespace {

constexpr std::string_view kAlphanumerics = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";

std::string nine_alphanumerics(std::uint64_t bits) {
  std::string text;
  for (; text.size() < 9; bits /= kAlphanumerics.size()) text += kAlphanumerics[bits % kAlphanumerics.size()];
  return text;
}

std::string random_alphanumerics() {
  std::random_device source;
  return nine_alphanumerics(std::uniform_int_distribution<std::uint64_t>()(source));
}

}  // namespace

std::string new_call_id(IdShape shape, std::string_view tool, int number) {
  if (shape == IdShape::any) return "call_" + random_alphanumerics() + random_alphanumerics();
  return reshape_call_id(shape, random_alphanumerics(), tool, number);
}

std::string reshape_call_id(IdShape shape, std::string_view id, std::string_view tool, int number) {
  if (shape == IdShape::name_and_number) return fmt::format("functions.{}:{}", tool, number);
  const bool fits = id.size() == 9 && id.find_first_not_of(kAlphanumerics) == std::string_view::npos;
  return shape == IdShape::any || fits ? std::string(id) : nine_alphanumerics(std::hash<std::string_view>()(id));
}

}  // namespace bolide::reply
