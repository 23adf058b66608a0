// What every command that runs a model shares: its flags, and loading it.
#pragma once

#include <cstddef>
#include <filesystem>
#include <string>

#include "command.h"
#include "kimi/model.h"

namespace kimi::cli {

FlagGroup ModelFlags(ModelOptions& options);

// Shows a progress bar on a terminal. From here on Ctrl-C cancels; see interrupt.h.
Model LoadModel(const std::filesystem::path& path, ModelOptions options);

// Throws unless a session of the model can hold `tokens`, before any time is spent on them.
void CheckContext(const ModelInfo& info, std::size_t tokens);

// Such as "cpu (avx2), 8 threads, fast precision, bf16 cache".
std::string DescribeSetup(const ModelInfo& info);

void RemarkNotes(const ModelInfo& info);

}  // namespace kimi::cli
