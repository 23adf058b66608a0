#include "grammar/regex_class.h"

#include <utility>

namespace kimi::grammar {
namespace {

// The decimal digits of every script, which come in runs of ten.
CharSet PythonDigits() {
  constexpr char32_t kZeros[] = {
      0x30,    0x660,   0x6F0,   0x7C0,   0x966,   0x9E6,   0xA66,   0xAE6,   0xB66,   0xBE6,
      0xC66,   0xCE6,   0xD66,   0xDE6,   0xE50,   0xED0,   0xF20,   0x1040,  0x1090,  0x17E0,
      0x1810,  0x1946,  0x19D0,  0x1A80,  0x1A90,  0x1B50,  0x1BB0,  0x1C40,  0x1C50,  0xA620,
      0xA8D0,  0xA900,  0xA9D0,  0xA9F0,  0xAA50,  0xABF0,  0xFF10,  0x104A0, 0x10D30, 0x10D40,
      0x11066, 0x110F0, 0x11136, 0x111D0, 0x112F0, 0x11450, 0x114D0, 0x11650, 0x116C0, 0x116D0,
      0x116DA, 0x11730, 0x118E0, 0x11950, 0x11BF0, 0x11C50, 0x11D50, 0x11DA0, 0x11DE0, 0x11F50,
      0x16130, 0x16A60, 0x16AC0, 0x16B50, 0x16D70, 0x1CCF0, 0x1D7CE, 0x1D7D8, 0x1D7E2, 0x1D7EC,
      0x1D7F6, 0x1E140, 0x1E2F0, 0x1E4F0, 0x1E5F1, 0x1E950, 0x1FBF0};
  std::vector<CharRange> digits;
  for (const char32_t zero : kZeros) digits.push_back({zero, zero + 9});
  return CharSet(std::move(digits));
}

CharSet CommonSpaces() {
  return {{'\t', '\r'},     {' ', ' '},       {0xA0, 0xA0},     {0x1680, 0x1680}, {0x2000, 0x200A},
          {0x2028, 0x2029}, {0x202F, 0x202F}, {0x205F, 0x205F}, {0x3000, 0x3000}};
}
CharSet EcmaSpaces() { return CommonSpaces() | CharSet{{0xFEFF, 0xFEFF}}; }
CharSet PythonSpaces() { return CommonSpaces() | CharSet{{0x1C, 0x1F}, {0x85, 0x85}}; }

CharSet AsciiWord() { return {{'0', '9'}, {'A', 'Z'}, {'_', '_'}, {'a', 'z'}}; }

// Python's \w has the letters of every script. This is a superset: all but spaces and the common
// punctuation, symbols and emoji. Since ECMA-262's \w is ASCII, that only narrows \W.
CharSet PythonWord() {
  const CharSet others = {{0, 0xA9},        {0xAB, 0xB1},      {0xB6, 0xB8},     {0xBB, 0xBB},
                          {0xBF, 0xBF},     {0xD7, 0xD7},      {0xF7, 0xF7},     {0x2000, 0x206F},
                          {0x20A0, 0x20FF}, {0x2190, 0x245F},  {0x2500, 0x2775}, {0x2794, 0x2BFF},
                          {0x3000, 0x3004}, {0x3008, 0x3020},  {0xFE00, 0xFE6F}, {0xFF01, 0xFF0F},
                          {0xFF1A, 0xFF20}, {0x1F300, 0x1FAFF}};
  return ~(others | EcmaSpaces()) | AsciiWord();
}

}  // namespace

RegexClass::RegexClass(const CharSet& ecma, const CharSet& python)
    : ecma_(ecma.ranges().begin(), ecma.ranges().end()),
      python_(python.ranges().begin(), python.ranges().end()) {}

RegexClass RegexClass::Dot() {
  return {~CharSet{{'\n', '\n'}, {'\r', '\r'}, {0x2028, 0x2029}}, ~CharSet{{'\n', '\n'}}};
}

std::optional<RegexClass> RegexClass::Named(char32_t letter) {
  RegexClass named;
  if (letter == 'd' || letter == 'D') {
    named = RegexClass(CharSet{{'0', '9'}}, PythonDigits());
  } else if (letter == 's' || letter == 'S') {
    named = RegexClass(EcmaSpaces(), PythonSpaces());
  } else if (letter == 'w' || letter == 'W') {
    named = RegexClass(AsciiWord(), PythonWord());
  } else {
    return std::nullopt;
  }
  return letter >= 'a' ? named : named.Negated();
}

void RegexClass::Add(CharRange chars) {
  ecma_.push_back(chars);
  python_.push_back(chars);
}

void RegexClass::Add(const RegexClass& other) {
  ecma_.insert(ecma_.end(), other.ecma_.begin(), other.ecma_.end());
  python_.insert(python_.end(), other.python_.begin(), other.python_.end());
}

RegexClass RegexClass::Negated() const { return {~CharSet(ecma_), ~CharSet(python_)}; }

}  // namespace kimi::grammar
