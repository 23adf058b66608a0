#include "json_writer.h"

#include <fmt/core.h>

#include "../json.h"

namespace kimi::cli::server {

std::string JsonWriter::Quote(std::string_view text) { return Json(std::string(text)).text(); }

void JsonWriter::Write(float finite) {
  const std::string digits = fmt::format("{}", finite);
  text_ += digits;
  // Clients with types expect a float even where its value is whole.
  if (digits.find_first_of(".e") == std::string::npos) text_ += ".0";
}

}  // namespace kimi::cli::server
