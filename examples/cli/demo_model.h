#pragma once

#include <filesystem>

namespace kimi::cli {

// The folder of the model that commands run if none is named. It moves with the program.
std::filesystem::path DemoModel();

// The same for its draft.
std::filesystem::path DemoDraft();

}  // namespace kimi::cli
