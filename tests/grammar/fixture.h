// A small vocabulary, and ways to put texts to a schema through it.
#pragma once

#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "grammar/matcher.h"
#include "support/status.h"

namespace kimi::test {

// Each byte is the token of its own number, except three that UTF-8 never uses, which are the tags.
// Then come tokens that straddle the parts of JSON and of characters, and last one that is unused.
const TokenTrie& SmallTrie();
inline constexpr TagTokens kTags = {.open = 0xFD, .close = 0xFE, .sep = 0xFF};
inline const std::string kOpen = "\xFD";
inline const std::string kClose = "\xFE";
inline const std::string kSep = "\xFF";

enum class Form : std::uint8_t { kJson, kArguments };

Result<std::shared_ptr<const Schema>> Compile(std::string_view schema, Form form = Form::kJson);
Matcher NewMatcher(const std::shared_ptr<const Schema>& schema, Form form = Form::kJson);

// Feeds `text` byte by byte, up to the first that is refused. Gives whether none was.
bool Feed(Matcher& matcher, std::string_view text);

using Texts = std::initializer_list<std::string>;

// Whether every text of `good` is a whole output, and none of `bad` is.
testing::AssertionResult Separates(std::string_view schema, Texts good, Texts bad,
                                   Form form = Form::kJson);

// Whether each text is refused at its last byte, and no sooner.
testing::AssertionResult StopsAtLastByte(std::string_view schema, Texts texts,
                                         Form form = Form::kJson);

// `key` is as it is spelled.
std::string Argument(const std::string& key, const std::string& type, const std::string& value);

std::string Repeat(std::string_view text, int times);

}  // namespace kimi::test
