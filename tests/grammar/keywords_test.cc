// What each keyword allows. StopsAtLastByte() shows that a dead end is seen as soon as it is one.

#include "base/json.h"
#include "grammar/fixture.h"

namespace kimi::test {
namespace {

// `keyword` is pattern or format. The texts are the strings' contents.
testing::AssertionResult Matches(const std::string& keyword, std::string_view value, Texts good,
                                 Texts bad) {
  const std::string schema = "{\"" + keyword + "\": " + QuoteJson(value) + "}";
  for (const std::string& text : good) {
    if (auto result = Separates(schema, {QuoteJson(text)}, {}); !result) return result;
  }
  for (const std::string& text : bad) {
    if (auto result = Separates(schema, {}, {QuoteJson(text)}); !result) return result;
  }
  return testing::AssertionSuccess();
}

TEST(Spelling, IsJsonWithSingleSpaces) {
  EXPECT_TRUE(Separates("true",
                        {R"({"a": [1, -2.5e-07, "x"], "b": {"c": null}})", R"({"a":[true,false]})",
                         R"({ "a" : [ ] , "b" : { } })", "0", "-0.0", "1E5", R"("")"},
                        {"", "[1", "nul", "1.", "1e", "-", R"("a)"}));
  EXPECT_TRUE(StopsAtLastByte(
      "{}", {" ",  "1 ",   "[  ",         "[\n",      "[1,\t",     "[1,]", "[,",  "[}",
             "{]", "[1 2", R"({"a":1,})", R"({"a"})", R"({"a":})", "{a",   "{}{", "[],",
             "01", "+",    ".",           "1.e",      "1e+-",      "nuL"}));
}

TEST(Spelling, BoundsNumbers) {
  const std::string nines = Repeat("9", 38);
  EXPECT_TRUE(
      Separates("{}", {"-" + nines + "." + nines, "1.7976931348623157e+308", "5e-324"}, {}));
  EXPECT_TRUE(StopsAtLastByte("{}", {nines + "9", "0." + nines + "9", "1e0001", "1e309", "1.8e308",
                                     "4e-324", "10e", "0e"}));
}

TEST(Spelling, TakesEveryEscapeAndOnlyWholeCharacters) {
  EXPECT_TRUE(Separates(
      R"({"const": "\"\\/\b\f\n\r\té😀"})",
      {R"("\"\\\/\b\f\n\r\té😀")", R"("\u0022\u005C/\u0008\u000c\u000A\r\t\u00e9\ud83d\uDE00")"},
      {R"("\"\\\/\b\f\n\r\té😁")"}));
  EXPECT_TRUE(StopsAtLastByte(
      "{}", {"\"\n", "\"\x1F", R"("\x)", R"("\u12g)", R"("\udc)", R"("\ud83d")", R"("\ud83d\n)",
             R"("\ud83d\u0)", R"("\ud83d\udb)", "\"\x80", "\"\xC1", "\"\xC3\"", "\"\xE0\x9F",
             "\"\xED\xA0", "\"\xF0\x8F", "\"\xF4\x90", "\"\xF5"}));
  EXPECT_TRUE(StopsAtLastByte(R"({"const": "😀"})",
                              {R"("\u0)", R"("\ud83c)", R"("\ud83d\udf)", "\"\xF0\x9F\x99"}));
}

TEST(Keywords, Type) {
  EXPECT_TRUE(Separates(R"({"type": ["integer", "null", "array"]})", {"-7", "null", "[0.5]"},
                        {"0.5", "1.0", "1e2", "true", "{}", R"("")"}));
  EXPECT_TRUE(Separates(R"({"type": ["integer", "number"]})", {"1", "0.5"}, {"null"}));
  EXPECT_TRUE(Separates(R"({"type": "boolean"})", {"true", "false"}, {"0"}));
}

TEST(Keywords, BindOnlyTheirOwnType) {
  EXPECT_TRUE(Separates(R"({"minimum": 5, "maxLength": 0, "minItems": 1, "required": ["a"]})",
                        {"5", R"("")", "[0]", R"({"a":0})", "null"}, {"4", R"("a")", "[]", "{}"}));
  EXPECT_TRUE(
      Separates(R"({"minimum": 2, "maximum": 1, "minLength": 2, "maxLength": 1})", {"[]"}, {}));
}

TEST(Keywords, AnnotationsConstrainNothing) {
  EXPECT_TRUE(Separates(R"({"$id": "a", "$schema": "b", "$comment": "", "title": "", "default": 1,
      "description": "", "examples": [], "deprecated": true, "readOnly": true, "writeOnly": true,
      "discriminator": {}, "x-any": {"not": 1}, "uniqueItems": false,
      "propertyNames": {"type": "string"}})",
                        {"[2,2]", R"({"a":2})"}, {}));
}

TEST(Keywords, EnumAndConst) {
  EXPECT_TRUE(Separates(
      R"({"enum": ["on", "only", "", 1, 2.5, null, false, [1, {"a": 0, "b": "x"}]]})",
      {R"("on")", R"("only")", R"("")", "1", "1.0", "2.50", "null", "false",
       R"([1, {"b":"x","a":0}])"},
      {R"("onl")", "2", "0", "true", "[1]", R"([1,{"a":0}])", R"([1,{"a":0,"b":"x","c":0}])"}));
  EXPECT_TRUE(
      Separates(R"({"enum": ["a", "bb", "b", "bbb", 1, 1.5, 9], "type": ["string", "integer"],
                            "pattern": "b", "maxLength": 2, "maximum": 5})",
                {R"("b")", R"("bb")", "1"}, {R"("a")", R"("bbb")", "1.5", "9"}));
  EXPECT_TRUE(Separates(R"({"const": "b", "enum": ["a", "b"]})", {R"("b")"}, {R"("a")"}));
  EXPECT_TRUE(Separates(R"({"const": null})", {"null"}, {"0"}));
}

TEST(Numbers, BoundsAreExact) {
  EXPECT_TRUE(
      Separates(R"({"minimum": -0.1, "maximum": 20.25})",
                {"-0.1", "-1e-05", "0", "20.25", "2.025e+01", "20.2499999999999999999999"},
                {"-0.10000000000000000001", "-1", "20.250000000000000000001", "21", "3e1"}));
  EXPECT_TRUE(Separates(
      R"({"minimum": 9007199254740993, "maximum": 18446744073709551617})",
      {"9007199254740993", "18446744073709551617", "9007199254740994.0"},
      {"9007199254740992", "18446744073709551618", "9007199254740993.0", "1.8446744073709552e19"}));
}

TEST(Numbers, ExclusiveBoundsHoldAfterRounding) {
  EXPECT_TRUE(Separates(R"({"exclusiveMinimum": 0, "exclusiveMaximum": 1})",
                        {"5e-324", "0.9999999999999999"},
                        {"0", "0.0", "-0.0", "1e-400", "1", "0.99999999999999999999"}));
  EXPECT_TRUE(Separates(R"({"type": "integer", "exclusiveMinimum": -2.0, "exclusiveMaximum": 1.5})",
                        {"-1", "1"}, {"-2", "2"}));
}

TEST(Numbers, LeaveNoDeadEnd) {
  EXPECT_TRUE(StopsAtLastByte(R"({"type": "integer", "minimum": 150, "maximum": 249})",
                              {"-", "0", "3", "14", "25", "1500", "150."}));
  EXPECT_TRUE(
      StopsAtLastByte(R"({"minimum": 0.25, "maximum": 0.5})",
                      {"1", "0.1", "0.24", "0.501", "2.4", "3e+", "3e0", "3e-2", "3e-000", "30"}));
  EXPECT_TRUE(StopsAtLastByte(R"({"exclusiveMinimum": 0})", {"-", "0." + Repeat("0", 22)}));
}

TEST(Numbers, MultipleOf) {
  const char* schema = R"({"multipleOf": 4, "allOf": [{"multipleOf": 6}], "maximum": 50})";
  EXPECT_TRUE(Separates(schema, {"0", "48", "-1200000000000000000000"}, {"4", "18", "1.5"}));
  EXPECT_TRUE(StopsAtLastByte(schema, {"5", "13"}));
}

TEST(Strings, LengthsCountCharacters) {
  const char* schema = R"({"minLength": 2, "maxLength": 3})";
  EXPECT_TRUE(Separates(schema, {R"("中文😀")", R"("\n\ud83d\ude00")"}, {R"("\ud83d\ude00")"}));
  EXPECT_TRUE(StopsAtLastByte(schema, {R"("é")", R"("abcd)", R"("abc\)", "\"abc\xC3"}));
  EXPECT_TRUE(StopsAtLastByte(R"({"minLength": 999999999999})", {R"("abc")"}));
}

TEST(Strings, PatternIsASearch) {
  EXPECT_TRUE(Matches("pattern", "ab+c", {"abc", "aabbc\n", "é abc"}, {"", "ac", "ab c"}));
  EXPECT_TRUE(Matches("pattern", "^a|b$", {"ax", "xb"}, {"xa", "bx", "b\n"}));
  EXPECT_TRUE(Matches("pattern", "(^|-)a($|-)", {"a", "x-a-x"}, {"xa", "-ax"}));
  EXPECT_TRUE(Matches("pattern", "", {"", "x"}, {}));
  EXPECT_TRUE(Matches("pattern", "$^", {""}, {"x"}));
}

TEST(Strings, PatternSyntax) {
  EXPECT_TRUE(Matches("pattern", "^(?:a{2}|(?<n>b){2,}?|(?P<m>c){1,2}|)d?$",
                      {"aa", "bbbd", "c", "cc", ""}, {"a", "aaa", "b", "ccc", "dd"}));
  EXPECT_TRUE(Matches("pattern", R"(^[a-c\]\-é-ë-][^\s\d]$)", {"bx", "]中", "-😀", "êx"},
                      {"dx", "a ", "a1"}));
  EXPECT_TRUE(Matches("pattern", R"(^\x41\u00e9\t\.\/[\b]\0a{b}$)",
                      {std::string("Aé\t./\b") + '\0' + "a{b}"}, {"A"}));
  EXPECT_TRUE(Matches("pattern", R"(^[\w-.]+(a*)*$)", {"a-b.c_9"}, {"a,b"}));
}

TEST(Strings, ClassesAreWhatBothDialectsAccept) {
  EXPECT_TRUE(Matches("pattern", R"(^\d\D$)", {"1é"}, {"٣a", "1٣"}));
  EXPECT_TRUE(Matches("pattern", R"(^\w\W$)", {"_—", "a😀"}, {"é!", "aé"}));
  EXPECT_TRUE(
      Matches("pattern", R"(^\s\S$)", {"\u3000é"}, {"\uFEFFa", "\x1C!", " \uFEFF", " \x1C"}));
  EXPECT_TRUE(Matches("pattern", "^.$", {"\t", "😀"}, {"\n", "\r", "\u2028"}));
  EXPECT_TRUE(Matches("pattern", R"(^[\s\S][\w\W][\d\D]$)", {"\uFEFFé٣"}, {}));
}

TEST(Strings, PatternsAndLengthsLeaveNoDeadEnd) {
  EXPECT_TRUE(StopsAtLastByte(R"({"pattern": "^((aaa)*|(bb)*)$", "minLength": 7, "maxLength": 8})",
                              {R"("a)", R"("bbbbbb")"}));
  EXPECT_TRUE(StopsAtLastByte(R"({"pattern": "xyz", "maxLength": 4})", {R"("aa)", R"("xya)"}));
  EXPECT_TRUE(StopsAtLastByte(R"({"pattern": "^ab|^cd", "allOf": [{"pattern": "^.d"}]
})",
                              {R"("a)"}));
}

TEST(Strings, Formats) {
  EXPECT_TRUE(Matches("format", "date", {"2024-02-29", "2000-02-29", "0001-12-31"},
                      {"2023-02-29", "1900-02-29", "2024-04-31", "0000-01-01", "2024-1-01"}));
  EXPECT_TRUE(Matches("format", "time", {"23:59:59.5+05:30"}, {"24:00:00Z", "12:00:00"}));
  EXPECT_TRUE(Matches("format", "date-time", {"2024-01-01T00:00:00Z"}, {"2024-01-01 00:00:00Z"}));
  EXPECT_TRUE(Matches("format", "duration", {"P1Y2MT3H", "PT5S", "P2W"}, {"P", "P1DT", "P1W1D"}));
  EXPECT_TRUE(Matches("format", "uuid", {"3f2b8c1e-9d4a-4e7b-a1c6-5B0E7D2F9A48"}, {"3f2b8c1e"}));
  EXPECT_TRUE(Matches("format", "uuid4", {"3f2b8c1e-9d4a-4e7b-a1c6-5B0E7D2F9A48"},
                      {"3f2b8c1e-9d4a-1e7b-a1c6-5B0E7D2F9A48"}));
  EXPECT_TRUE(Matches("format", "path", {"any thing"}, {}));
  EXPECT_TRUE(Separates(R"({"format": "int32", "example": 1})", {"2147483647", "-2147483648"},
                        {"2147483648", "-2147483649", "0.5"}));
  EXPECT_TRUE(Separates(R"({"format": "int64"})", {"9223372036854775807", "-9223372036854775808"},
                        {"9223372036854775808"}));
  EXPECT_TRUE(Matches("format", "ipv4", {"192.0.2.255"}, {"192.0.2.256", "192.0.2.01", "1.2.3"}));
  EXPECT_TRUE(Matches("format", "ipv6", {"::", "2001:db8::1", "1:2:3:4:5:6:7:8"},
                      {"1::2::3", "1:2:3:4::5:6:7:8", "1:2:3"}));
  EXPECT_TRUE(Matches("format", "hostname", {"a-1.example"},
                      {"-a", "a..b", Repeat("a", 64), Repeat("a.", 127) + "a"}));
  EXPECT_TRUE(Matches("format", "email", {"a.b+c@example.com"}, {"a..b@example.com", "a@b"}));
  EXPECT_TRUE(Matches("format", "uri", {"https://u@example.com:8/a%20b?c=d#e", "urn:a:b"},
                      {"/a", "https://a b", "a:%2"}));
}

TEST(Arrays, ItemsAndCounts) {
  const char* schema = R"({"prefixItems": [{"type": "string"}], "items": {"type": "integer"},
                           "minItems": 2, "maxItems": 3})";
  EXPECT_TRUE(Separates(schema, {R"(["a",1])", R"(["a", 1, 2])"}, {}));
  EXPECT_TRUE(StopsAtLastByte(schema, {"[]", "[1", R"(["a"])", R"(["a",")", R"(["a",1,2,)"}));
  EXPECT_TRUE(StopsAtLastByte(R"({"prefixItems": [true], "items": false})", {"[1,"}));
}

TEST(Objects, TakePropertiesInAnyOrderAndOnce) {
  const char* schema = R"({"properties": {"ab": {"type": "null"}, "a": {}, "é": {}, "no": false},
                           "required": ["ab"], "additionalProperties": false})";
  EXPECT_TRUE(Separates(schema, {R"({"ab":null})", R"({"\u00e9":0,"a":0,"\u0061b":null})"}, {}));
  EXPECT_TRUE(StopsAtLastByte(
      schema, {"{}", R"({"a":0})", R"({"n)", R"({"ab":0)", R"({"\u1)", R"({"a":0,"a")",
               R"({"a":0,"ab":null,"a)", R"({"a":0,"ab":null,"é":0,)"}));
}

TEST(Objects, AdditionalProperties) {
  const char* schema = R"({"properties": {"a": {"type": "null"}, "no": false}, "required": ["b"],
                           "additionalProperties": {"type": "integer"}})";
  EXPECT_TRUE(Separates(schema, {R"({"x":1,"":2,"b":3,"a":null,"not":4})"}, {}));
  EXPECT_TRUE(StopsAtLastByte(schema, {R"({"b":n)", R"({"x":n)", R"({"a":1)", R"({"no")",
                                       R"({"x":1})", R"({"x":1,"\u0078")"}));
  EXPECT_TRUE(Separates("{}", {R"({"a":{"a":1,"b":2},"b":3})"}, {R"({"a":{"b":1},"a":2})"}));
}

TEST(Objects, PutOffARequiredPropertyOnlySoLong) {
  std::string eight = "{";
  for (int i = 0; i < 8; ++i) eight += "\"" + std::to_string(i) + "\":0,";
  EXPECT_TRUE(Separates(R"({"required": ["a"]})", {eight + R"("a":0,"8":0,"9":0})"}, {}));
  EXPECT_TRUE(StopsAtLastByte(R"({"required": ["a"]})", {eight + R"("8)"}));
}

TEST(Objects, CountsLeaveRoomForWhatIsRequired) {
  const char* schema = R"({"required": ["a"], "minProperties": 2, "maxProperties": 2})";
  EXPECT_TRUE(Separates(schema, {R"({"a":0,"x":0})", R"({"x":0,"a":0})"}, {}));
  EXPECT_TRUE(StopsAtLastByte(schema, {R"({"a":0})", R"({"x":0,"y)", R"({"x":0,"a":0,)"}));
}

TEST(Combinations, AnyOfKeepsItsBranchesApart) {
  const char* schema = R"({"required": ["k"], "anyOf": [
      {"properties": {"k": {"items": {"maximum": 1}}, "v": {"type": "string"}}},
      {"properties": {"k": {"items": {"minimum": 1}}, "v": {"type": "null"}}}]})";
  EXPECT_TRUE(Separates(schema, {R"({"k":[1],"v":""})", R"({"k":[1],"v":null})"}, {"{}"}));
  EXPECT_TRUE(StopsAtLastByte(
      schema, {R"({"k":[0],"v":n)", R"({"k":[1,2],"v":")", R"({"v":null,"k":[-)", R"({"k":[2,-)"}));
}

TEST(Combinations, AllOfAppliesEachPartsAdditionalProperties) {
  EXPECT_TRUE(Separates(R"({"allOf": [{"properties": {"a": {"minimum": 1}, "b": {}}},
      {"properties": {"a": {"maximum": 2}}, "additionalProperties": {"type": "null"}}]})",
                        {R"({"a":2,"b":null})"}, {R"({"a":0})", R"({"a":3})", R"({"b":1})"}));
}

TEST(Combinations, OneOfWithDisjointBranches) {
  EXPECT_TRUE(Separates(R"({"type": "object", "required": ["k"], "oneOf": [
      {"properties": {"k": {"const": "a"}, "v": {"type": "null"}}},
      {"properties": {"k": {"enum": ["b", 1]}}}]})",
                        {R"({"v":null,"k":"a"})", R"({"v":0,"k":"b"})"}, {R"({"v":0,"k":"a"})"}));
}

TEST(References, Recurse) {
  EXPECT_TRUE(Separates(R"({"type": "array", "items": {"$ref": "#", "maxItems": 1}})",
                        {"[[[]],[],[]]"}, {"[[[],[]]]", "[[1]]"}));
  EXPECT_TRUE(StopsAtLastByte(R"({"properties": {"a": {"$ref": "#/$defs/endless"}},
      "additionalProperties": false, "$defs": {"endless": {"type": "object", "required": ["a"],
      "properties": {"a": {"$ref": "#/$defs/endless"}}}}})",
                              {R"({")"}));
}

TEST(References, AreAnyLocalPointer) {
  EXPECT_TRUE(Separates(R"({"definitions": {"a/b~ c": {"anyOf": [{"const": 0}, {"const": 1}]}},
                            "$ref": "#/definitions/a~1b~0%20c/anyOf/1"})",
                        {"1"}, {"0"}));
  EXPECT_TRUE(Separates(R"({"$defs": {"a": {"const": 0}}, "items":
      {"$id": "inner", "$defs": {"a": {"const": 1}}, "$ref": "#/$defs/a"}})",
                        {"[1]"}, {"[0]"}));
}

}  // namespace
}  // namespace kimi::test
