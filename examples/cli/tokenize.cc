// kimi tokenize: text to ids and back.

#include <fmt/core.h>

#include "command.h"
#include "io.h"
#include "json.h"
#include "kimi/tokenizer.h"
#include "model_argument.h"

namespace kimi::cli {
namespace {

// A token that is not whole characters shows its bytes as escapes.
std::string Quote(const Tokenizer& tokenizer, TokenId id) {
  const std::string_view bytes = tokenizer.TokenBytes(id).value();
  const std::string text = tokenizer.Decode({&id, 1}).value();
  if (text == bytes) return Json(text).text();
  std::string escaped;
  for (const char byte : bytes)
    escaped += fmt::format("\\x{:02X}", static_cast<std::uint8_t>(byte));
  return '"' + escaped + '"';
}

class TokenizeCommand : public Command {
 public:
  std::vector<FlagGroup> Flags() override {
    return {{"Options",
             {
                 Required(TokenizerArgument(path_)),
                 Value("-p,--prompt", "TEXT", input_, "The input (default: standard input)"),
                 Switch("--decode", decode_, "The input is ids; print their text"),
                 Switch("--pieces", pieces_, "Print each token on a line, with its text"),
                 Switch("--parse-control-tokens", encode_.parse_control_tokens,
                        "Read spellings such as <|im_end|> as control tokens"),
                 Switch("--jsonl", jsonl_, R"(Answer each line {"text": ...} with {"ids": ...})"),
             }}};
  }

  void Run() override {
    if (jsonl_ && (input_ || decode_ || pieces_)) {
      throw UsageError("--jsonl does not go with --prompt, --decode or --pieces");
    }
    if (decode_ && encode_.parse_control_tokens) {
      throw UsageError("--parse-control-tokens does not go with --decode");
    }
    const Tokenizer tokenizer = Tokenizer::Open(path_).value();
    if (jsonl_) {
      return AnswerLines([&](std::string_view line) {
        const auto ids = tokenizer.Encode(ReadJsonString(line, "text"), encode_).value();
        return Json::Object({{"ids", Json::Array({ids.begin(), ids.end()})}});
      });
    }

    const std::string source = input_ ? "--prompt" : "standard input";
    const std::string input = input_ ? *input_ : ReadAll(stdin, source);
    const std::vector<TokenId> ids =
        decode_ ? ParseIds(input, source) : tokenizer.Encode(input, encode_).value();
    if (pieces_) {
      for (const TokenId id : ids) Print(fmt::format("{:>6}  {}\n", id, Quote(tokenizer, id)));
    } else {
      Print(decode_ ? tokenizer.Decode(ids).value() : JoinIds(ids) + "\n");
    }
  }

 private:
  std::filesystem::path path_;
  std::optional<std::string> input_;
  EncodeOptions encode_;
  bool decode_ = false;
  bool pieces_ = false;
  bool jsonl_ = false;
};

}  // namespace

std::unique_ptr<Command> MakeTokenizeCommand() { return std::make_unique<TokenizeCommand>(); }

}  // namespace kimi::cli
