#include "grammar/fixture.h"

#include <algorithm>

#include "base/json.h"

namespace kimi::test {
namespace {

std::vector<std::string> SmallVocabulary() {
  std::vector<std::string> tokens(256);
  for (int byte = 0; byte < kTags.open; ++byte) tokens[byte] = static_cast<char>(byte);
  for (const char* token :
       {"{\"",      "\":",     "\": \"",     "\",\"",    "\"}",     "\"]}",  "a\":1,\"a\"",
        "],[",      "}}",      "[[",         "{}",       ", ",      "  ",    "null",
        "true",     "fal",     "se,",        "12",       "007",     "-0",    ".5",
        "e-",       "1}",      "ab",         "ab",       "abab",    " ab",   " a b",
        "Ab",       "b_1",     "a<b",        "a\n",      " \n",     "\\n",   "\\\"",
        "\\u00",    "\\ud83d", "\\ude00\"",  "é",        " é",      "中文",  "中\xE6",
        "\x96\x87", "\x87\"",  "\xF0\x9F",   "😀",        "\u00A0",  "&amp;", "&q",
        "argument", " key=\"", "\" type=\"", "string\"", "number\""}) {
    tokens.emplace_back(token);
  }
  tokens.insert(tokens.end(), {Repeat("ab", 12), Repeat("ab", 13), Repeat("a", 30) + "\n", ""});
  return tokens;
}

}  // namespace

const TokenTrie& SmallTrie() {
  static const std::vector<std::string> tokens = SmallVocabulary();
  static const TokenTrie trie({tokens.begin(), tokens.end()});
  return trie;
}

Result<std::shared_ptr<const Schema>> Compile(std::string_view schema, Form form) {
  return Schema::Compile(ParseJson(schema).value(), /*object_only=*/form == Form::kArguments);
}

Matcher NewMatcher(const std::shared_ptr<const Schema>& schema, Form form) {
  return form == Form::kJson ? Matcher(schema, SmallTrie()) : Matcher(schema, SmallTrie(), kTags);
}

bool Feed(Matcher& matcher, std::string_view text) {
  return std::ranges::all_of(text, [&](unsigned char byte) { return matcher.Accept(byte); });
}

testing::AssertionResult Separates(std::string_view schema, Texts good, Texts bad, Form form) {
  const auto compiled = Compile(schema, form);
  if (!compiled.ok()) return IsOk(compiled);
  const auto passes = [&](const std::string& text) {
    Matcher matcher = NewMatcher(*compiled, form);
    return Feed(matcher, text) && matcher.complete();
  };
  for (const std::string& text : good) {
    if (!passes(text)) return testing::AssertionFailure() << "blocks " << Printable(text);
  }
  for (const std::string& text : bad) {
    if (passes(text)) return testing::AssertionFailure() << "passes " << Printable(text);
  }
  return testing::AssertionSuccess();
}

testing::AssertionResult StopsAtLastByte(std::string_view schema, Texts texts, Form form) {
  const auto compiled = Compile(schema, form);
  if (!compiled.ok()) return IsOk(compiled);
  for (const std::string_view text : texts) {
    Matcher matcher = NewMatcher(*compiled, form);
    if (!Feed(matcher, text.substr(0, text.size() - 1))) {
      return testing::AssertionFailure() << "stops sooner in " << Printable(text);
    }
    if (Feed(matcher, text.substr(text.size() - 1))) {
      return testing::AssertionFailure() << "allows " << Printable(text);
    }
  }
  return testing::AssertionSuccess();
}

std::string Argument(const std::string& key, const std::string& type, const std::string& value) {
  return kOpen + "argument key=\"" + key + "\" type=\"" + type + "\"" + kSep + value + kClose +
         "argument" + kSep;
}

std::string Repeat(std::string_view text, int times) {
  std::string repeated;
  for (int i = 0; i < times; ++i) repeated += text;
  return repeated;
}

}  // namespace kimi::test
