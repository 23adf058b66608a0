// kimi verify: reads all of a checkpoint, and lists what is wrong with it.

#include "kimi/tools/verify.h"

#include <fmt/core.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "command.h"
#include "hub/hashes.h"
#include "interrupt.h"
#include "io.h"
#include "json.h"
#include "model_argument.h"
#include "progress_meter.h"

namespace kimi::cli {
namespace {

// In the order of the enum.
constexpr std::array kDamages = {"missing",    "unreadable", "malformed",   "unwritten",
                                 "non_finite", "changed",    "inconsistent"};

Json ToJson(const tools::VerifyReport& report) {
  std::vector<Json> findings;
  findings.reserve(report.findings.size());
  for (const tools::Finding& finding : report.findings) {
    findings.push_back(
        Json::Object({{"damage", std::string(kDamages[static_cast<std::size_t>(finding.damage)])},
                      {"file", finding.file.string()},
                      {"tensor", finding.tensor.empty() ? Json() : Json(finding.tensor)},
                      {"message", finding.message}}));
  }
  return Json::Object({{"findings", Json::Array(findings)},
                       {"files", report.files},
                       {"bytes", report.bytes},
                       {"hashed_files", report.hashed_files},
                       {"notes", Json::Array({report.notes.begin(), report.notes.end()})}});
}

// The library maps each header for a moment, and may not handle signals. A program may.
void OnBusError(int /*signal*/) {
  constexpr std::string_view kMessage =
      "\nkimi: a file shrank, or its disk failed, while its header was read\n";
  [[maybe_unused]] const auto written = write(STDERR_FILENO, kMessage.data(), kMessage.size());
  _exit(1);
}

tools::VerifyReport VerifyWithProgress(const std::filesystem::path& path) {
  CatchInterrupt();
  std::signal(SIGBUS, OnBusError);
  ProgressMeter meter("Verifying");
  const auto on_progress = [&](std::uint64_t checked, std::uint64_t total) {
    meter.Update(checked, total);
    return !Interrupted();
  };
  return tools::Verify(path, {hub::HasherMaker(), on_progress}).value();
}

class VerifyCommand : public Command {
 public:
  std::vector<FlagGroup> Flags() override {
    return {{"Options",
             {
                 Required(ModelArgument(path_)),
                 Switch("--json", json_, "Print one JSON object"),
             }}};
  }

  void Run() override {
    const tools::VerifyReport report = VerifyWithProgress(path_);
    const std::size_t count = report.findings.size();
    if (json_) {
      Print(ToJson(report).text() + "\n");
    } else {
      for (const tools::Finding& finding : report.findings) Print(finding.message + "\n");
      for (const std::string& note : report.notes) Remark("note: " + note + "\n");
      Print(fmt::format("{}: read {} in {} file{}, {} with a hash\n", count == 0 ? "ok" : "damaged",
                        FormatBytes(report.bytes), report.files, report.files == 1 ? "" : "s",
                        report.hashed_files));
    }
    if (count == 0) return;
    throw std::runtime_error(fmt::format(
        "{} finding{}; download the files again (in the cache, with `kimi pull --recheck`)", count,
        count == 1 ? "" : "s"));
  }

 private:
  std::filesystem::path path_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> MakeVerifyCommand() { return std::make_unique<VerifyCommand>(); }

}  // namespace kimi::cli
