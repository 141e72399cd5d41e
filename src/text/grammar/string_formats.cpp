#include "text/grammar/string_formats.h"

#include "core/error.h"

namespace bolide::grammar {
namespace {

std::string date_regex() {
  const std::string fourth = "(0[48]|[2468][048]|[13579][26])";
  const std::string year = R"(([1-9]\d{3}|0[1-9]\d\d|00[1-9]\d|000[1-9]))";
  const std::string day = R"(((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31))";
  return "(" + year + "-" + day + R"(|(\d\d)" + fourth + "|" + fourth + "00)-02-29)";
}

std::string time_regex() {
  const std::string clock = R"(([01]\d|2[0-3]):[0-5]\d)";
  return clock + R"(:[0-5]\d(\.\d{1,9})?(Z|[+-])" + clock + ")";
}

std::string duration_regex() {
  const std::string time = R"(T(\d+H(\d+M(\d+S)?)?|\d+M(\d+S)?|\d+S))";
  return R"(P(\d+W|)" + time + R"(|(\d+D|\d+M(\d+D)?|\d+Y(\d+M(\d+D)?)?)()" + time + ")?)";
}

std::string ipv6_regex() {
  const auto groups = [](int least, int most) {
    return fmt::format("[0-9a-fA-F]{{1,4}}(:[0-9a-fA-F]{{1,4}}){{{},{}}}", least - 1, most - 1);
  };
  std::string regex = groups(8, 8);
  for (int before = 0; before < 8; ++before) {
    regex += "|" + (before > 0 ? groups(before, before) : "") + "::";
    if (before < 7) regex += "(" + groups(1, 7 - before) + ")?";
  }
  return regex;
}

std::string uri_regex(bool may_be_relative) {
  const auto any_of = [](const std::string& more) { return R"(([-\w.~!$&'()*+,;=)" + more + "]|%[0-9a-fA-F]{2})"; };
  const std::string segments = "(/" + any_of(":@") + "*)*";
  const std::string rooted = "//(" + any_of(":") + "*@)?" + any_of("") + R"(*(:\d*)?)" + segments + "|/(" +
                             any_of(":@") + "+" + segments + ")?";
  const std::string absolute = "[a-zA-Z][-+.a-zA-Z0-9]*:(" + rooted + "|" + any_of(":@") + "+" + segments + ")?";
  const std::string relative = "|" + rooted + "|" + any_of("@") + "+" + segments + "|";
  return "(" + absolute + (may_be_relative ? relative : "") + R"()(\?)" + any_of(":@/?") + "*)?(#" + any_of(":@/?") +
         "*)?";
}

}  // namespace

std::optional<std::string> format_regex(std::string_view name) {
  const std::string label = "[a-zA-Z0-9]([-a-zA-Z0-9]*[a-zA-Z0-9])?";
  const std::string atom = R"([-\w!#$%&'*+/=?^`{|}~]+)";
  const std::string octet = R"((25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d))";
  const std::string pointer = "(/([^~/]|~[01])*)*";
  if (name == "date") return date_regex();
  if (name == "time") return time_regex();
  if (name == "date-time") return date_regex() + "T" + time_regex();
  if (name == "duration") return duration_regex();
  if (name == "email" || name == "idn-email") return atom + R"((\.)" + atom + ")*@" + label + R"((\.)" + label + ")+";
  if (name == "hostname" || name == "idn-hostname") return label + R"((\.)" + label + ")*";
  if (name == "ipv4") return octet + R"((\.)" + octet + "){3}";
  if (name == "ipv6") return ipv6_regex();
  if (name == "uuid") return "[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}";
  if (name == "uri" || name == "iri") return uri_regex(false);
  if (name == "uri-reference" || name == "iri-reference") return uri_regex(true);
  if (name == "uri-template") return R"(([-\w.~!$&()*+,;=:@/?#]|%[0-9a-fA-F]{2}|\{[+#./;?&]?\w+\*?(,\w+\*?)*\})*)";
  if (name == "json-pointer") return pointer;
  if (name == "relative-json-pointer") return R"((0|[1-9]\d*)(#|)" + pointer + ")";
  if (name == "regex") fail(ErrorCode::unsupported, "\"regex\" cannot be enforced");
  return std::nullopt;
}

}  // namespace bolide::grammar
