#pragma once

#include <string>

#include "emulator/statistics.h"

namespace kimi::emulator {

// Writes `statistics` as one JSON object, with `live` under the name "leaks". Returns false and
// leaves errno set on failure.
bool WriteReport(const Statistics& statistics, const std::string& path);

}  // namespace kimi::emulator
