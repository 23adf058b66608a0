// What constrained decoding costs over the real vocabulary, which KIMI_REFERENCE_DATA locates.

#include <benchmark/benchmark.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <iostream>
#include <string>
#include <vector>

#include "base/json.h"
#include "grammar/real_vocabulary.h"

namespace kimi {
namespace {

using test::RealVocabulary;

struct Workload {
  std::string name;
  std::string schema;
  std::string output;
  bool tagged = false;
};

std::string Repeat(std::string_view text, int times) {
  std::string repeated;
  for (int i = 0; i < times; ++i) repeated += text;
  return repeated;
}

Workload String(const char* name, const std::string& keywords, std::string_view text) {
  return {name, R"({"type": "string", )" + keywords + "}", QuoteJson(text)};
}

std::string Argument(const std::string& key, const std::string& type, const std::string& value) {
  return "<|open|>argument key=\"" + key + "\" type=\"" + type + "\"<|sep|>" + value +
         "<|close|>argument<|sep|>";
}

std::vector<Workload> Workloads() {
  const std::string prose =
      Repeat("The moon keeps one face towards us, and 41% of it is never seen from here. ", 12);
  const std::string code = Repeat("if (name == \"moon\") {\n\treturn table[i] * 0.5;\n}\n", 12);
  const std::string order = R"({"type": "object", "additionalProperties": false,
      "required": ["id", "placed", "status", "items"], "properties": {
        "id": {"type": "string", "format": "uuid"},
        "placed": {"type": "string", "format": "date-time"},
        "status": {"enum": ["open", "paid", "shipped"]},
        "note": {"anyOf": [{"type": "string", "maxLength": 200}, {"type": "null"}]},
        "items": {"type": "array", "minItems": 1, "items": {"$ref": "#/$defs/item"}}},
      "$defs": {"item": {"type": "object", "required": ["name", "price"], "properties": {
        "name": {"type": "string"}, "count": {"type": "integer", "minimum": 1, "maximum": 99},
        "price": {"type": "number", "exclusiveMinimum": 0}}}}})";
  const std::string items = R"([{"count": 2, "name": "Green tea, loose", "price": 12.5}, )"
                            R"({"count": 1, "name": "Clay teapot", "price": 148.0}])";
  const std::string id = "3f2b8c1e-9d4a-4e7b-a1c6-5b0e7d2f9a48";
  const std::string placed = "2026-03-14T09:26:53Z";

  std::string words;
  std::string members;
  for (int i = 0; i < 1000; ++i) {
    const std::string word = QuoteJson("field_" + std::to_string(i * 7919));
    words += (i > 0 ? ", " : "") + word;
    if (i < 100) members += (i > 0 ? ", " : "") + word + R"(: [1.5, "some text", null])";
  }

  return {
      {"order", order,
       R"({"id": ")" + id + R"(", "items": )" + items + R"(, "note": "Leave it at the door.", )" +
           R"("placed": ")" + placed + R"(", "status": "paid"})"},
      {"order_as_arguments", order,
       Argument("id", "string", id) + Argument("items", "array", items) +
           Argument("placed", "string", placed) + Argument("status", "string", "paid"),
       true},
      {"free_keys", R"({"type": "object"})", "{" + members + "}"},
      {"enum_of_1000", R"({"items": {"enum": [)" + words + "]}}",
       "[" + Repeat(R"("field_791900", )", 20) + R"("field_0"])"},
      {"code_as_argument", R"({"properties": {"code": {"type": "string"}}})",
       Argument("code", "string", code), true},
      String("code", R"("minLength": 1)", code),
      String("max_length", R"("maxLength": 900)", prose),
      String("pattern_counted", R"("pattern": "^[^<>]{1,1000}$")", prose),
      String("pattern_words", R"("pattern": "^\\S+( \\S+)* ?$", "maxLength": 900)", prose),
      String("pattern_search", R"("pattern": "never seen", "maxLength": 900)", prose),
      String("pattern_no_letter", R"("pattern": "^[^qxZ\u6708]*$")", prose),
      String("pattern_no_letter_short", R"("pattern": "^[^qxZ\u6708]{1,30}$")",
             prose.substr(0, 30)),
      String("pattern_capitals", R"("pattern": "^([A-Z][a-z]* ?){1,4}$")", "Sea Of Quiet Thought"),
      String("email", R"("format": "email")", "first.last+orders@mail.example.com"),
  };
}

// Each iteration is one output under a fresh Matcher. A token is one FillMask() and one Accept().
void Mask(benchmark::State& state, const RealVocabulary& real, const Workload& workload) {
  using Clock = std::chrono::steady_clock;
  const auto schema = Schema::Compile(ParseJson(workload.schema).value(), workload.tagged).value();
  const std::vector<TokenId> tokens = real.Encode(workload.output);
  TokenMask mask(real.trie.size());
  std::vector<Clock::duration> times(tokens.size());
  for ([[maybe_unused]] auto iteration : state) {
    Matcher matcher =
        workload.tagged ? Matcher(schema, real.trie, real.tags) : Matcher(schema, real.trie);
    for (std::size_t i = 0; i < tokens.size(); ++i) {
      const Clock::time_point start = Clock::now();
      matcher.FillMask(mask);
      if (!mask.allows(tokens[i]) || !matcher.Accept(tokens[i])) {
        return state.SkipWithError("a token was refused");
      }
      times[i] += Clock::now() - start;
    }
  }
  using Counter = benchmark::Counter;
  state.counters["per_token"] =
      Counter(tokens.size(), Counter::kIsIterationInvariantRate | Counter::kInvert);
  state.counters["slowest_token"] = Counter(
      std::chrono::duration<double>(std::ranges::max(times)).count(), Counter::kAvgIterations);
}

void Compile(benchmark::State& state, const Workload& workload) {
  const Value schema = ParseJson(workload.schema).value();
  for ([[maybe_unused]] auto iteration : state) {
    benchmark::DoNotOptimize(Schema::Compile(schema, workload.tagged).value());
  }
}

void BuildTrie(benchmark::State& state, const RealVocabulary& real) {
  for ([[maybe_unused]] auto iteration : state) benchmark::DoNotOptimize(TokenTrie(real.bytes));
}

}  // namespace
}  // namespace kimi

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  const char* reference_data = std::getenv("KIMI_REFERENCE_DATA");
  if (reference_data == nullptr) {
    std::cerr << "KIMI_REFERENCE_DATA must name the folder with data/tokenizer/k3\n";
    return 2;
  }
  const kimi::test::RealVocabulary real(reference_data);
  const std::vector<kimi::Workload> workloads = kimi::Workloads();
  benchmark::SetDefaultTimeUnit(benchmark::kMillisecond);
  benchmark::RegisterBenchmark("trie", kimi::BuildTrie, std::cref(real));
  for (const kimi::Workload& workload : workloads) {
    benchmark::RegisterBenchmark(("compile/" + workload.name).c_str(), kimi::Compile, workload);
  }
  for (const kimi::Workload& workload : workloads) {
    benchmark::RegisterBenchmark(("mask/" + workload.name).c_str(), kimi::Mask, std::cref(real),
                                 workload);
  }
  benchmark::RunSpecifiedBenchmarks();
}
