// SHA-1 and SHA-256, from libcrypto.
#pragma once

#include <functional>

#include "kimi/tools/verify.h"

namespace kimi::cli::hub {

// Starts a hash. Null in a build without libcrypto.
std::function<tools::Hasher(tools::HashFunction)> HasherMaker();

}  // namespace kimi::cli::hub
