#pragma once

#include <memory>
#include <vector>

#include "backend/host_channel.h"

namespace kimi {

// One for each rank of a model whose ranks are all threads of this process. They read each other's
// memory where it lies, and only rank 0's patience ends: the others cannot outlive it.
std::vector<std::unique_ptr<HostChannel>> CreateThreadChannels(int width, int stages,
                                                               Patience patience);

}  // namespace kimi
