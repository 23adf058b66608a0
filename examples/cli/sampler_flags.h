// The flags that say how to sample.
#pragma once

#include <optional>

#include "command.h"
#include "kimi/sampler.h"

namespace kimi::cli {

class SamplerFlags {
 public:
  // The two texts give the defaults in the help.
  FlagGroup Flags(const std::string& default_temperature, const std::string& default_top_p);

  // `defaults` supplies the temperature and top-p, unless the flags did.
  SamplerOptions Over(const SamplerOptions& defaults) const;

 private:
  SamplerOptions options_;
  std::optional<float> temperature_;
  std::optional<float> top_p_;
};

}  // namespace kimi::cli
