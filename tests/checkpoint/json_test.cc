#include "checkpoint/json.h"

#include <random>

#include "checkpoint/fixtures.h"

namespace kimi::test {
namespace {

std::string Spell(const Value& value) {
  std::string text = std::to_string(value.data.index());
  if (const auto* list = value.As<Value::List>()) {
    for (const Value& element : *list) text += "(" + Spell(element) + ")";
  } else if (const auto* object = value.As<Value::Object>()) {
    for (const auto& member : *object) text += "(" + member.key + ":" + Spell(member.value) + ")";
  } else {
    text += value.As<std::string>() != nullptr ? *value.As<std::string>() : value.Describe();
  }
  return text;
}

// What is visited, and how it ends.
std::string Visit(const std::string& text) {
  std::string seen;
  const Status status = ForEachJsonMember("file", text, "", [&](Value::Member& member) {
    seen += member.key + "=" + Spell(member.value) + " ";
    return Status();
  });
  return seen + status.message();
}

// A byte-order mark is not plain, so with one the full parser reads it all.
TEST(Json, PlainTextGivesWhatTheFullParserGives) {
  const std::string sound = R"({"a.b": {"dtype":"U8","shape":[10,0],"at":[]}, "c": "d", "n": 7,
                               "e": {}, "big": [9223372036854775808, 18446744073709551615], "z": 1})";
  const std::string marks = "{}[]\",:\\ \t\n\x01\x7F\xC3-+.eE0019nu";
  std::mt19937 random(1);
  int accepted = 0;
  for (int round = 0; round < 20000; ++round) {
    std::string text = sound;
    for (int change = 0; change < round % 3; ++change) {
      const std::size_t at = random() % text.size();
      const std::size_t removed = random() % 2;
      text.replace(at, removed, random() % 2, marks[random() % marks.size()]);
    }
    if (round % 7 == 0) text.resize(random() % text.size());
    const std::string plain = Visit("   " + text);
    ASSERT_EQ(plain, Visit("\xEF\xBB\xBF" + text)) << text;
    accepted += plain.find("download") == std::string::npos ? 1 : 0;
  }
  EXPECT_THAT(accepted, testing::AllOf(testing::Gt(5000), testing::Lt(18000)));
}

}  // namespace
}  // namespace kimi::test
