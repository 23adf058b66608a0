#include "text/pretokenizer.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <array>
#include <string>

#include "base/errors.h"
#include "base/numeric.h"
#include "base/utf8.h"

namespace kimi {
namespace {

// Moonshot's pattern, respelled for PCRE2, which would misread the original in three ways: it has
// no `&&` in classes, its \p{Han} covers CJK punctuation, and its \s covers U+180E. The letter
// classes are negations because a lookahead for each letter exhausts the JIT stack on long words.
std::string PatternText() {
  const std::string lead = R"([^\r\n\p{L}\p{N}]?)";
  const std::string upper = R"([^\p{Ll}\p{N}\p{P}\p{S}\p{Z}\p{C}\p{sc=Han}])";
  const std::string lower = R"([^\p{Lu}\p{Lt}\p{N}\p{P}\p{S}\p{Z}\p{C}\p{sc=Han}])";
  const std::string contraction = R"((?i:'s|'t|'re|'ve|'m|'ll|'d)?)";

  std::string pattern = R"(\p{sc=Han}+)";
  pattern += "|" + lead + upper + "*" + lower + "+" + contraction;
  pattern += "|" + lead + upper + "+" + lower + "*" + contraction;
  pattern += R"(|\p{N}{1,3})";
  pattern += R"(| ?[^\p{White_Space}\p{L}\p{N}]+[\r\n]*)";
  pattern += R"(|\p{White_Space}*[\r\n]+)";
  pattern += R"(|\p{White_Space}+(?!\P{White_Space}))";
  pattern += R"(|\p{White_Space}+)";
  return pattern;
}

// White_Space, and the four ASCII separators that Python's str.isspace() also accepts.
bool IsSpace(char32_t c) {
  if (c < 0x80) return (c >= 0x09 && c <= 0x0D) || (c >= 0x1C && c <= 0x20);
  return c == 0x85 || c == 0xA0 || c == 0x1680 || (c >= 0x2000 && c <= 0x200A) || c == 0x2028 ||
         c == 0x2029 || c == 0x202F || c == 0x205F || c == 0x3000;
}

// Moonshot's tokenizer cuts long text before it looks for pieces, and the ids at the seams depend
// on where: at fixed intervals, and inside long runs of spaces or of anything else.
class Cutter {
 public:
  explicit Cutter(std::string_view text) : rest_(text) {}

  bool done() const { return rest_.empty(); }

  std::string_view Next() {
    Index bytes = 0;
    Index run = 0;
    bool run_is_space = false;
    while (bytes < std::ssize(rest_)) {
      const Utf8Char next = DecodeUtf8(rest_.substr(bytes));
      const bool is_space = IsSpace(next.code_point);
      run = is_space == run_is_space ? run + 1 : 1;
      run_is_space = is_space;
      if (run > kLongestRun) break;
      bytes += next.length;
      if (++code_points_ % kInterval == 0) break;
    }
    const std::string_view cut = rest_.substr(0, bytes);
    rest_.remove_prefix(bytes);
    return cut;
  }

 private:
  static constexpr Index kInterval = 400'000;  // Both in code points.
  static constexpr Index kLongestRun = 25'000;

  std::string_view rest_;
  Index code_points_ = 0;
};

Status Pcre2Error(std::string_view action, int error) {
  if (error == PCRE2_ERROR_NOMEMORY || error == PCRE2_ERROR_HEAP_FAILED) {
    return OutOfMemory("no memory to {}", action);
  }
  std::array<PCRE2_UCHAR, 256> message{};
  pcre2_get_error_message(error, message.data(), message.size());
  return InternalError("PCRE2 failed to {}: {}", action,
                       reinterpret_cast<const char*>(message.data()));
}

}  // namespace

bool IsBlank(std::string_view text) {
  while (!text.empty()) {
    const Utf8Char next = DecodeUtf8(text);
    if (!IsSpace(next.code_point)) return false;
    text.remove_prefix(next.length);
  }
  return true;
}

struct Pretokenizer::Pattern {
  std::unique_ptr<pcre2_code, decltype(&pcre2_code_free)> code{nullptr, pcre2_code_free};
};

Result<Pretokenizer> Pretokenizer::Create() {
  const std::string text = PatternText();
  auto pattern = std::make_unique<Pattern>();
  int error = 0;
  PCRE2_SIZE offset = 0;
  // Every character begins some alternative, so each match starts where the last one ended.
  pattern->code.reset(pcre2_compile(reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(),
                                    PCRE2_UTF | PCRE2_UCP | PCRE2_ANCHORED, &error, &offset,
                                    nullptr));
  if (!pattern->code) return Pcre2Error("compile the tokenizer's pattern", error);
  // Where this fails, as it does without executable memory, matching uses the interpreter.
  pcre2_jit_compile(pattern->code.get(), PCRE2_JIT_COMPLETE);
  return Pretokenizer(std::move(pattern));
}

Status Pretokenizer::Split(std::string_view text,
                           absl::FunctionRef<bool(std::string_view)> on_piece) const {
  const std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)> match(
      pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
  if (!match) return Pcre2Error("split text", PCRE2_ERROR_NOMEMORY);
  const PCRE2_SIZE* bounds = pcre2_get_ovector_pointer(match.get());

  // With its own UTF check, PCRE2 would read the whole remainder once for every piece.
  const auto match_start = [&](std::string_view subject, std::uint32_t options) {
    return pcre2_match(pattern_->code.get(), reinterpret_cast<PCRE2_SPTR>(subject.data()),
                       subject.size(), 0, options | PCRE2_NO_UTF_CHECK, match.get(), nullptr);
  };
  for (Cutter cutter(text); !cutter.done();) {
    for (std::string_view cut = cutter.Next(); !cut.empty(); cut.remove_prefix(bounds[1])) {
      int outcome = match_start(cut, 0);
      if (outcome == PCRE2_ERROR_JIT_STACKLIMIT) outcome = match_start(cut, PCRE2_NO_JIT);
      if (outcome < 0) return Pcre2Error("split text", outcome);
      if (!on_piece(cut.substr(0, bounds[1]))) return {};
    }
  }
  return {};
}

Pretokenizer::Pretokenizer(std::unique_ptr<const Pattern> pattern) : pattern_(std::move(pattern)) {}
Pretokenizer::Pretokenizer(Pretokenizer&&) noexcept = default;
Pretokenizer& Pretokenizer::operator=(Pretokenizer&&) noexcept = default;
Pretokenizer::~Pretokenizer() = default;

}  // namespace kimi
