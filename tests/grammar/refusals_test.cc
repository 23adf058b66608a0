// Schemas that cannot be enforced, are malformed or are hostile.

#include <fmt/core.h>

#include "base/json.h"
#include "grammar/fixture.h"

namespace kimi::test {
namespace {

constexpr ErrorCode kInvalid = ErrorCode::kInvalidArgument;
constexpr ErrorCode kUnsupported = ErrorCode::kUnsupported;

std::string Pattern(std::string_view pattern) {
  return R"({"type": "string", "pattern": )" + QuoteJson(pattern) + "}";
}

// `count` copies of `item`, with commas between. In each, @ is its number and + the next.
std::string Numbered(std::string_view item, int count) {
  std::string list;
  for (int i = 0; i < count; ++i) {
    if (i > 0) list += ',';
    for (const char c : item) {
      list += c == '@' || c == '+' ? std::to_string(c == '@' ? i : i + 1) : std::string(1, c);
    }
  }
  return list;
}

// Definitions 0 to `count`, all but the last of which are `link`.
std::string Chain(const std::string& link, int count) {
  return fmt::format(R"({{"$ref": "#/$defs/0", "$defs": {{{}, "{}": {{}}}}}})",
                     Numbered(R"("@": )" + link, count), count);
}

TEST(Refusals, NameTheKeywordAndItsPlace) {
  for (const char* keyword : {"not", "if", "contains", "patternProperties", "dependentRequired",
                              "unevaluatedProperties", "$anchor", "nullable", "minlength"}) {
    const auto schema =
        fmt::format(R"({{"properties": {{"a/b": {{"anyOf": [{{"{}": {{}}}}]}}}}}})", keyword);
    EXPECT_TRUE(Fails(Compile(schema), kUnsupported, keyword, "#/properties/a~1b/anyOf/0"));
  }
  EXPECT_TRUE(Fails(Compile(R"({"$ref": "#/$defs/a", "$defs": {"a": {"uniqueItems": true}}})"),
                    kUnsupported, "uniqueItems", "#/$defs/a"));
  EXPECT_TRUE(Fails(Compile(R"({"format": "regex"})"), kUnsupported, "format", "regex"));
  EXPECT_TRUE(Fails(Compile(R"({"multipleOf": 0.1})"), kUnsupported, "multipleOf"));
  EXPECT_TRUE(
      Fails(Compile(R"({"propertyNames": {"maxLength": 1}})"), kUnsupported, "propertyNames"));
  EXPECT_TRUE(Fails(Compile(R"({"$ref": "other.json#/a"})"), kUnsupported, "$ref"));
}

TEST(Refusals, OneOfThatSomeValidatorCouldMatchTwice) {
  for (const char* branches : {
           R"({"type": "integer"}, {"type": "number"})",
           R"({"type": "integer"}, {"const": 1e300})",
           R"({"required": ["a"]}, {"required": ["b"]})",
           R"({"type": "string", "format": "date"}, {"type": "string", "format": "uuid"})",
           R"({"type": "string", "pattern": "^a$"}, {"const": "a\n"})",
       }) {
    EXPECT_TRUE(Fails(Compile(fmt::format(R"({{"oneOf": [false, {}]}})", branches)), kUnsupported,
                      "oneOf", "branch 1 and branch 2"))
        << branches;
  }
}

TEST(Refusals, NameWhatAPatternCannotHave) {
  const std::pair<const char*, const char*> cases[] = {{R"((a)\1)", "back-reference"},
                                                       {"(?=a)", "look-ahead"},
                                                       {"(?<!a)", "look-behind"},
                                                       {R"(\ba)", "word boundary"},
                                                       {R"(\p{L})", "Unicode property"},
                                                       {"(?i)a", "flags"},
                                                       {"a++", "possessive"},
                                                       {"(?>a)", "atomic"},
                                                       {"a{,2}", "no lower count"},
                                                       {"[^]", "']'"},
                                                       {R"(a\Z)", R"(\Z)"},
                                                       {R"(\ud83d\ude00)", "surrogate pair"}};
  for (const auto& [pattern, name] : cases) {
    EXPECT_TRUE(Fails(Compile(Pattern(pattern)), kUnsupported, "pattern", name)) << pattern;
  }
}

TEST(Refusals, MalformedSchemas) {
  for (const char* pattern :
       {"(", "a)", "[a", "[a-", "*", "a**", "a{2,1}", "[b-a]", "\\", "\\xg"}) {
    EXPECT_TRUE(Fails(Compile(Pattern(pattern)), kInvalid, "near character")) << pattern;
  }
  for (const char* member :
       {R"("type": "text")", R"("type": [1])", R"("enum": 1)", R"("anyOf": [])", R"("allOf": {})",
        R"("minimum": "1")", R"("exclusiveMinimum": true)", R"("multipleOf": 0)",
        R"("minLength": -1)", R"("maxItems": 1.5)", R"("pattern": 1)", R"("items": [{}])",
        R"("properties": [])", R"("properties": {"a": null})", R"("required": [1])",
        R"("$ref": "#/$defs/a")", R"("$ref": "#/$ref")"}) {
    EXPECT_TRUE(Fails(Compile(fmt::format("{{{}}}", member)), kInvalid, "schema keyword"))
        << member;
  }
  EXPECT_TRUE(Fails(Compile("[]"), kInvalid, "a list"));
  EXPECT_TRUE(Fails(Compile(R"({"anyOf": [{"$ref": "#"}]})"), kInvalid, "refers to itself"));
  const Value not_text = {Value::Object{{"const", {std::string("\xFF")}}}};
  EXPECT_TRUE(Fails(Schema::Compile(not_text, /*object_only=*/false), kInvalid, "UTF-8"));
}

TEST(Refusals, SchemasThatNoValueMeets) {
  for (const char* schema :
       {"false", R"({"enum": []})", R"({"type": "string", "const": 1})",
        R"({"type": "integer", "minimum": 0.2, "maximum": 0.8})",
        R"({"type": "number", "exclusiveMinimum": 1, "exclusiveMaximum": 1.0000000000000002})",
        R"({"type": "string", "pattern": "^(aa)*$", "minLength": 3, "maxLength": 3})",
        R"({"type": "string", "pattern": "a^"})",
        R"({"type": "array", "minItems": 1, "items": {"$ref": "#"}})",
        R"({"type": "object", "required": ["a"], "additionalProperties": false})",
        R"({"type": "object", "required": ["a", "b"], "maxProperties": 1})",
        R"({"type": "object", "minProperties": 1, "additionalProperties": false})"}) {
    EXPECT_TRUE(Fails(Compile(schema), kInvalid, "no value meets")) << schema;
  }
  EXPECT_TRUE(
      Fails(Compile(R"({"type": "array"})", Form::kArguments), kInvalid, "no object meets"));
}

TEST(Limits, OfPatterns) {
  EXPECT_TRUE(IsOk(Compile(Pattern("^.{1,5000}$"))));
  EXPECT_TRUE(Fails(Compile(Pattern(Repeat("a", 8193))), kInvalid, "limit is 8192"));
  EXPECT_TRUE(Fails(Compile(Pattern(Repeat("(", 4000))), kInvalid, "64 deep"));
  EXPECT_TRUE(Fails(Compile(Pattern("(a{999}){999}")), kInvalid, "states"));
  EXPECT_TRUE(Fails(Compile(Pattern("^[ab]*a[ab]{30}$")), kInvalid, "simplify"));
  EXPECT_TRUE(Fails(Compile(Pattern("((){99999999999999999999}){9999}")), kInvalid, "steps"));
  EXPECT_TRUE(Fails(Compile(R"({"pattern": "^(aa)*$", "minLength": 1e15})"), kInvalid, "steps"));
}

TEST(Limits, OfAlternatives) {
  EXPECT_TRUE(IsOk(Compile(R"({"enum": [)" + Numbered(R"("word @")", 5000) + "]}")));
  EXPECT_TRUE(IsOk(Compile(R"({"enum": [)" + Numbered("@", 1024) + "]}")));
  EXPECT_TRUE(Fails(Compile(R"({"enum": [)" + Numbered("@", 1025) + "]}"), kInvalid, "1024"));
  EXPECT_TRUE(Fails(Compile(R"({"anyOf": [)" + Numbered(R"({"pattern": "@"})", 17) + "]}"),
                    kInvalid, "limit is 16"));
  const std::string choice = R"({"anyOf": [{"required": ["a@"]}, {"required": ["b@"]}]})";
  EXPECT_TRUE(
      Fails(Compile(R"({"allOf": [)" + Numbered(choice, 40) + "]}"), kInvalid, "alternatives"));
}

TEST(Limits, OfSize) {
  EXPECT_TRUE(
      Fails(Compile(R"({"prefixItems": [)" + Numbered("{}", 1 << 16) + "]}"), kInvalid, "65536"));
  EXPECT_TRUE(Fails(Compile(Chain(R"({"$ref": "#/$defs/+"})", 200)), kInvalid, "128 levels"));
  EXPECT_TRUE(IsOk(Compile(Chain(R"({"items": {"$ref": "#/$defs/+"}})", 2000))));
}

TEST(Limits, OfNestingLeaveNoDeadEnd) {
  EXPECT_TRUE(Separates("{}", {Repeat("[", 100) + "1" + Repeat("]", 100)}, {}));
  EXPECT_TRUE(StopsAtLastByte("{}", {Repeat("[", 101), Repeat(R"({"":)", 100) + "{"}));

  // An object here needs three levels.
  const char* schema = R"({"items": {"$ref": "#"}, "required": ["a"],
                           "properties": {"a": {"const": [[]]}}})";
  EXPECT_TRUE(Separates(schema, {Repeat("[", 97) + R"({"a":[[]]})" + Repeat("]", 97)}, {}));
  EXPECT_TRUE(StopsAtLastByte(schema, {Repeat("[", 98) + "{"}));

  const std::string link = R"({"type": "array", "minItems": 1, "items": {"$ref": "#/$defs/+"}})";
  EXPECT_TRUE(IsOk(Compile(Chain(link, 100))));
  EXPECT_TRUE(Fails(Compile(Chain(link, 101)), kInvalid, "no value meets"));
}

// A matcher that kept a stack for each reading would need 3^100 of them.
TEST(Limits, AmbiguityDoesNotMultiply) {
  EXPECT_TRUE(
      Separates(R"({"anyOf": [)" + Numbered(R"({"items": {"$ref": "#"}, "maxItems": +})", 3) + "]}",
                {Repeat("[", 100) + "1,2,3" + Repeat("]", 100)},
                {Repeat("[", 100) + "1,2,3,4" + Repeat("]", 100)}));
}

TEST(Limits, AlternativesOfSeveralBranchesAreCutShort) {
  const std::string schema =
      R"({"anyOf": [)" + Numbered(R"({"items": {"pattern": "^@$"}})", 17) + "]}";
  EXPECT_TRUE(Separates(schema, {R"(["0"])", R"(["15"])"}, {R"(["16"])", R"(["0","1"])"}));
}

}  // namespace
}  // namespace kimi::test
