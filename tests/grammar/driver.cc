// Runs the matcher over the real vocabulary for check_schemas.py. Each line of input is
//   {"schema": ..., "tagged": bool, "walks": count, "documents": [text, ...]}
// and is answered by a line with "error", or with "outputs" and "verdicts". In a text the tags are
// spelled by their names.

#include <algorithm>
#include <iostream>
#include <random>
#include <string>
#include <vector>

#include "base/hash_map.h"
#include "base/json.h"
#include "base/utf8.h"
#include "grammar/random_model.h"
#include "grammar/real_vocabulary.h"

namespace kimi::test {
namespace {

constexpr Index kMaxTokens = 2048;

class Driver {
 public:
  explicit Driver(const char* reference_data)
      : real_(reference_data), model_(real_.trie, real_.tags, /*seed=*/1) {
    for (TokenId id = 0; id < real_.trie.size(); ++id) ids_[real_.bytes[id]] = id;
  }

  Value Answer(const Value& request) {
    tagged_ = *request.Find("tagged")->As<bool>();
    const auto schema = Schema::Compile(*request.Find("schema"), /*object_only=*/tagged_);
    if (!schema.ok()) return {Value::Object{{"error", {schema.status().message()}}}};
    schema_ = *schema;

    Value::List outputs(request.Find("walks")->AsInteger().value_or(0));
    for (Value& output : outputs) output = Walk();
    Value::List verdicts;
    for (const Value& document : *request.Find("documents")->As<Value::List>()) {
      const std::vector<TokenId> tokens = real_.Encode(*document.As<std::string>());
      verdicts.push_back({Value::List{{Passes(tokens)}, {Passes(Retokenize(tokens))}}});
    }
    return {Value::Object{{"outputs", {outputs}}, {"verdicts", {verdicts}}}};
  }

 private:
  Matcher NewMatcher() const {
    return tagged_ ? Matcher(schema_, real_.trie, real_.tags) : Matcher(schema_, real_.trie);
  }

  Value Walk() {
    constexpr const char* kEndings[] = {"finished", "too long", "dead end", "refused its mask"};
    Matcher matcher = NewMatcher();
    const RandomModel::Output output = model_.Generate(matcher, kMaxTokens);
    std::string text;
    for (const TokenId id : output.tokens) text += real_.tokenizer.Bytes(id);
    const bool broken = output.ending == RandomModel::Ending::kFinished && !IsValidUtf8(text);
    const std::string ending = broken ? "not UTF-8" : kEndings[static_cast<int>(output.ending)];
    return {Value::Object{{"ending", {ending}}, {"text", {ToValidUtf8(text)}}}};
  }

  bool Passes(const std::vector<TokenId>& tokens) const {
    Matcher matcher = NewMatcher();
    TokenMask mask(real_.trie.size());
    for (const TokenId id : tokens) {
      matcher.FillMask(mask);
      if (!mask.allows(id) || !matcher.Accept(id)) return false;
    }
    return matcher.complete();
  }

  // The same bytes and tags, divided at random.
  std::vector<TokenId> Retokenize(const std::vector<TokenId>& tokens) {
    std::vector<TokenId> divided;
    std::string text;
    const auto flush = [&] {
      for (std::string_view rest = text; !rest.empty();) {
        std::size_t size = std::min<std::size_t>(1 + random_() % 8, rest.size());
        while (!ids_.contains(rest.substr(0, size))) --size;
        divided.push_back(ids_[rest.substr(0, size)]);
        rest.remove_prefix(size);
      }
      text.clear();
    };
    for (const TokenId id : tokens) {
      text += real_.bytes[id];
      if (!real_.bytes[id].empty()) continue;
      flush();
      divided.push_back(id);
    }
    flush();
    return divided;
  }

  RealVocabulary real_;
  RandomModel model_;
  HashMap<std::string_view, TokenId> ids_;
  std::mt19937 random_;
  std::shared_ptr<const Schema> schema_;
  bool tagged_ = false;
};

}  // namespace
}  // namespace kimi::test

int main(int argc, char** argv) {
  if (argc != 2) {
    std::cerr << "usage: grammar_driver REFERENCE_DATA < requests\n";
    return 2;
  }
  kimi::test::Driver driver(argv[1]);
  for (std::string line; std::getline(std::cin, line);) {
    std::cout << kimi::SpacedJson(driver.Answer(kimi::ParseJson(line).value())) << '\n';
  }
}
