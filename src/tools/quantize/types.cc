#include "tools/quantize/types.h"

#include <algorithm>
#include <vector>

#include "base/strings.h"
#include "checkpoint/gguf_types.h"
#include "tools/weight_groups.h"

namespace kimi::tools {

const WrittenType* FindWrittenType(Encoding encoding) {
  const auto* found = std::ranges::find(kWrittenTypes, encoding, &WrittenType::encoding);
  return found == kWrittenTypes.end() ? nullptr : found;
}

std::optional<Encoding> ParseType(std::string_view name) {
  for (int i = 0; i < kEncodingCount; ++i) {
    const auto encoding = static_cast<Encoding>(i);
    if (GgufTypeId(encoding) && NameOf(encoding) == UpperCase(name)) return encoding;
  }
  return std::nullopt;
}

std::string ListWrittenTypes() {
  std::vector<std::string> names;
  names.reserve(kWrittenTypes.size());
  for (const WrittenType& type : kWrittenTypes) names.push_back(LowerCase(NameOf(type.encoding)));
  return Join(names, ", ");
}

}  // namespace kimi::tools
