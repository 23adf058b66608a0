#include "grammar/regex_parser.h"

#include <algorithm>
#include <string>
#include <utility>
#include <variant>

#include "base/errors.h"
#include "base/utf8.h"
#include "grammar/budget.h"
#include "grammar/regex_class.h"

namespace kimi::grammar {
namespace {

using Kind = Regex::Kind;
using ClassItem = std::variant<char32_t, RegexClass>;

bool IsDigit(char32_t c) { return c >= '0' && c <= '9'; }
bool IsAlphanumeric(char32_t c) {
  return (c >= '0' && c <= '9') || (c >= 'A' && c <= 'Z') || (c >= 'a' && c <= 'z');
}

void AddItem(const ClassItem& item, RegexClass& chars) {
  if (const auto* c = std::get_if<char32_t>(&item)) {
    chars.Add({*c, *c});
  } else {
    chars.Add(std::get<RegexClass>(item));
  }
}

Regex OneOf(const RegexClass& chars) { return {Kind::kChar, chars.InBothDialects()}; }

class Parser {
 public:
  explicit Parser(std::u32string_view pattern) : size_(pattern.size()), rest_(pattern) {}

  Result<Regex> Parse() {
    KIMI_ASSIGN_OR_RETURN(Regex regex, ParseChoice(0));
    if (!rest_.empty()) return Malformed("an unopened ')'");
    return regex;
  }

 private:
  Result<Regex> ParseChoice(int depth) {
    if (depth > kMaxPatternNesting) {
      return InvalidArgument("groups are nested more than {} deep", kMaxPatternNesting);
    }
    Regex choice{Kind::kChoice};
    do {
      Regex& sequence = choice.parts.emplace_back(Regex{Kind::kSequence});
      while (!rest_.empty() && rest_.front() != '|' && rest_.front() != ')') {
        KIMI_ASSIGN_OR_RETURN(sequence.parts.emplace_back(), ParseTerm(depth));
      }
    } while (Skip(U"|"));
    return choice;
  }

  Result<Regex> ParseTerm(int depth) {
    if (Skip(U"^")) return Regex{Kind::kTextStart};
    if (Skip(U"$")) return Regex{Kind::kTextEnd};
    if (TakeQuantifier()) return Malformed("nothing to repeat");
    KIMI_ASSIGN_OR_RETURN(Regex atom, ParseAtom(depth));
    std::optional<Regex> repeat = TakeQuantifier();
    if (!repeat) return atom;
    if (repeat->most && repeat->least > *repeat->most) return Malformed("counts out of order");
    if (Skip(U"+")) return Refuse("a possessive repeat");
    Skip(U"?");  // Laziness changes which match is found, but not whether there is one.
    repeat->parts.push_back(std::move(atom));
    return *std::move(repeat);
  }

  Result<Regex> ParseAtom(int depth) {
    if (Skip(U"(")) return ParseGroup(depth);
    if (Skip(U"[")) return ParseClass();
    if (Skip(U".")) return OneOf(RegexClass::Dot());
    if (Skip(U"{,")) return Refuse("a repeat with no lower count");
    if (Skip(U"\\b") || Skip(U"\\B")) return Refuse("a word boundary");
    KIMI_ASSIGN_OR_RETURN(const ClassItem item, ParseItem());
    RegexClass chars;
    AddItem(item, chars);
    return OneOf(chars);
  }

  Result<Regex> ParseGroup(int depth) {
    if (Skip(U"?=") || Skip(U"?!")) return Refuse("look-ahead");
    if (Skip(U"?<=") || Skip(U"?<!")) return Refuse("look-behind");
    if (Skip(U"?P=")) return Refuse("a back-reference");
    if (Skip(U"?>")) return Refuse("an atomic group");
    if (Skip(U"?<") || Skip(U"?P<")) {
      while (!rest_.empty() && (IsAlphanumeric(rest_.front()) || rest_.front() == '_')) Take();
      if (!Skip(U">")) return Malformed("a bad group name");
    } else if (!Skip(U"?:") && Skip(U"?")) {
      return Refuse("a group with flags, a condition or a comment");
    }
    KIMI_ASSIGN_OR_RETURN(Regex group, ParseChoice(depth + 1));
    if (!Skip(U")")) return Malformed("an unclosed '('");
    return group;
  }

  Result<Regex> ParseClass() {
    const bool negated = Skip(U"^");
    if (Skip(U"]")) return Refuse("a class that starts with ']'");
    RegexClass chars;
    while (!Skip(U"]")) {
      KIMI_ASSIGN_OR_RETURN(const ClassItem from, ParseItem());
      AddItem(from, chars);
      if (rest_.starts_with(U"-]") || !Skip(U"-")) continue;
      KIMI_ASSIGN_OR_RETURN(const ClassItem to, ParseItem());
      AddItem(to, chars);
      const auto* first = std::get_if<char32_t>(&from);
      const auto* last = std::get_if<char32_t>(&to);
      if (first == nullptr || last == nullptr) {
        chars.Add({'-', '-'});  // As browsers read [\w-.].
      } else if (*first <= *last) {
        chars.Add({*first, *last});
      } else {
        return Malformed("a range out of order");
      }
    }
    return OneOf(negated ? chars.Negated() : chars);
  }

  // A character or an escape.
  Result<ClassItem> ParseItem() {
    if (rest_.empty()) return Malformed("an unclosed '['");
    if (!Skip(U"\\")) return ClassItem(Take());
    if (rest_.empty()) return Malformed("an unfinished escape");
    const char32_t letter = Take();
    if (!IsAlphanumeric(letter)) return ClassItem(letter);
    if (std::optional<RegexClass> named = RegexClass::Named(letter)) {
      return ClassItem(*std::move(named));
    }
    if (const std::size_t i = std::u32string_view(U"btnvfr").find(letter); i != rest_.npos) {
      return ClassItem(static_cast<char32_t>('\b' + i));
    }
    if (letter == '0' && (rest_.empty() || !IsDigit(rest_.front()))) return ClassItem(U'\0');
    if (letter == 'x') return ParseHex(2);
    if (letter == 'u' && !rest_.starts_with('{')) return ParseHex(4);
    if (letter == 'k' || IsDigit(letter)) return Refuse("a back-reference or octal escape");
    if (letter == 'p' || letter == 'P') return Refuse("a Unicode property");
    return Refuse(fmt::format("the escape \\{}", static_cast<char>(letter)));
  }

  Result<ClassItem> ParseHex(int digits) {
    char32_t c = 0;
    for (int i = 0; i < digits; ++i) {
      const int digit = rest_.empty() ? -1 : HexDigit(Take());
      if (digit < 0) return Malformed("a bad hexadecimal escape");
      c = c * 16 + digit;
    }
    // One character to ECMA-262, and two that no text has to Python.
    if (c >= kFirstHighSurrogate && c < kFirstLowSurrogate && rest_.starts_with(U"\\u")) {
      return Refuse("an escaped surrogate pair");
    }
    return ClassItem(c);
  }

  // A kRepeat with no part yet. A brace that starts no quantifier is left, to be a character.
  std::optional<Regex> TakeQuantifier() {
    if (Skip(U"*")) return Regex{.kind = Kind::kRepeat};
    if (Skip(U"+")) return Regex{.kind = Kind::kRepeat, .least = 1};
    if (Skip(U"?")) return Regex{.kind = Kind::kRepeat, .most = 1};
    const std::u32string_view before = rest_;
    if (const std::optional<Index> least = Skip(U"{") ? TakeCount() : std::nullopt) {
      const std::optional<Index> most = Skip(U",") ? TakeCount() : least;
      if (Skip(U"}")) return Regex{.kind = Kind::kRepeat, .least = *least, .most = most};
    }
    rest_ = before;
    return std::nullopt;
  }

  // Saturates where no automaton could be built anyway.
  std::optional<Index> TakeCount() {
    std::optional<Index> count;
    while (!rest_.empty() && IsDigit(rest_.front())) {
      count = std::min(count.value_or(0) * 10 + (Take() - '0'), Budget::kSteps);
    }
    return count;
  }

  char32_t Take() {
    const char32_t c = rest_.front();
    rest_.remove_prefix(1);
    return c;
  }

  bool Skip(std::u32string_view text) {
    if (!rest_.starts_with(text)) return false;
    rest_.remove_prefix(text.size());
    return true;
  }

  Status Malformed(std::string_view fault) const {
    return InvalidArgument("{} near character {}", fault, size_ - rest_.size());
  }

  Status Refuse(std::string_view construct) const {
    return Unsupported("{} near character {} cannot be enforced; write the pattern without it",
                       construct, size_ - rest_.size());
  }

  std::size_t size_;
  std::u32string_view rest_;
};

}  // namespace

Result<Regex> ParseRegex(std::string_view pattern) {
  if (std::ssize(pattern) > kMaxPatternBytes) {
    return InvalidArgument("has {} bytes, and the limit is {}", pattern.size(), kMaxPatternBytes);
  }
  if (!IsValidUtf8(pattern)) return InvalidArgument("is not UTF-8");
  return Parser(ToChars(pattern)).Parse();
}

}  // namespace kimi::grammar
