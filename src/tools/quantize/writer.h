#pragma once

#include <string>
#include <vector>

#include "kimi/tools/quantize.h"
#include "tools/quantize/converter.h"
#include "tools/quantize/staging.h"

namespace kimi::tools {

// Makes the files, going on from where a run with the same output and the same `files` stopped.
Status WriteOutput(const Output& output, const SourceFiles& files, Converters& converters,
                   const QuantizeOptions& options, std::vector<std::string>& notes);

}  // namespace kimi::tools
