#include "grammar/formats.h"

#include <fmt/core.h>

namespace kimi::grammar {
namespace {

// The patterns are full of braces, which a format string would have to double.
std::string Concat(const auto&... parts) { return (fmt::format("{}", parts) + ...); }

// RFC 3339, from the year 1.
std::string Date() {
  constexpr char kYear[] = R"(([1-9]\d{3}|0[1-9]\d\d|00[1-9]\d|000[1-9]))";
  constexpr char kDay[] =
      R"(((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31))";
  constexpr char kFourth[] = "(0[48]|[2468][048]|[13579][26])";
  return Concat("(", kYear, "-", kDay, R"(|(\d\d)", kFourth, "|", kFourth, "00)-02-29)");
}

// RFC 3339, less leap seconds.
std::string Time() {
  constexpr char kMinute[] = R"(([01]\d|2[0-3]):[0-5]\d)";
  return Concat(kMinute, R"(:[0-5]\d(\.\d{1,9})?([Zz]|[+-])", kMinute, ")");
}

// RFC 3339, appendix A.
std::string Duration() {
  constexpr char kDays[] = R"((\d+Y(\d+M(\d+D)?)?|\d+M(\d+D)?|\d+D))";
  constexpr char kTime[] = R"(T(\d+H(\d+M(\d+S)?)?|\d+M(\d+S)?|\d+S))";
  return Concat("P(", kDays, "(", kTime, ")?|", kTime, R"(|\d+W))");
}

std::string Ipv4() {
  constexpr char kByte[] = R"((25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d))";
  return Concat(kByte, R"((\.)", kByte, "){3}");
}

// Eight groups, or at most seven around "::". None is written as IPv4.
std::string Ipv6() {
  const auto groups = [](int least, int most) {
    constexpr char kGroup[] = "[0-9A-Fa-f]{1,4}";
    if (most == 0) return std::string();
    return Concat("(", kGroup, "(:", kGroup, "){", least - 1, ",", most - 1, "})");
  };
  std::string pattern = groups(8, 8);
  for (int before = 0; before <= 7; ++before) {
    pattern += Concat("|", groups(before, before), "::(", groups(1, 7 - before), ")?");
  }
  return pattern;
}

// RFC 1123. Punycode is not checked.
constexpr char kLabel[] = "[A-Za-z0-9]([A-Za-z0-9-]{0,61}[A-Za-z0-9])?";

// RFC 5321's dot-string at a domain of two labels or more.
std::string Email() {
  constexpr char kAtom[] = "[A-Za-z0-9!#$%&'*+/=?^_`{|}~-]+";
  return Concat(kAtom, R"((\.)", kAtom, ")*@", kLabel, R"((\.)", kLabel, ")+");
}

// RFC 3986, less hosts in brackets.
std::string Uri() {
  const auto chars = [](const char* more) {
    return Concat("([A-Za-z0-9._~!$&'()*+,;=", more, "-]|%[0-9A-Fa-f]{2})");
  };
  const std::string authority = Concat("(", chars(":"), "*@)?", chars(""), R"(*(:\d*)?)");
  const std::string path = Concat(chars(":@/"), "*");
  const std::string query = Concat(chars(":@/?"), "*");
  return Concat("[A-Za-z][A-Za-z0-9+.-]*:(//", authority, "(/", path, ")?|/?(", chars(":@"), path,
                R"()?)(\?)", query, ")?(#", query, ")?");
}

Format Whole(const std::string& pattern, std::optional<Index> max_length = std::nullopt) {
  return {Concat("^(", pattern, ")$"), max_length};
}

}  // namespace

std::optional<Format> FindFormat(std::string_view name) {
  if (name == "date") return Whole(Date());
  if (name == "time") return Whole(Time());
  if (name == "date-time") return Whole(Concat(Date(), "[Tt]", Time()));
  if (name == "duration") return Whole(Duration());
  if (name == "uuid") return Whole("[0-9A-Fa-f]{8}(-[0-9A-Fa-f]{4}){3}-[0-9A-Fa-f]{12}");
  if (name == "uuid4") {
    return Whole(
        "[0-9A-Fa-f]{8}-[0-9A-Fa-f]{4}-4[0-9A-Fa-f]{3}-[89ABab][0-9A-Fa-f]{3}-[0-9A-Fa-f]{12}");
  }
  if (name == "ipv4") return Whole(Ipv4());
  if (name == "ipv6") return Whole(Ipv6());
  if (name == "hostname") return Whole(Concat(kLabel, R"((\.)", kLabel, ")*"), 253);
  if (name == "email") return Whole(Email(), 254);
  if (name == "uri") return Whole(Uri());
  return std::nullopt;
}

}  // namespace kimi::grammar
