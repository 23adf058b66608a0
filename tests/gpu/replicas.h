// Gigabytes of random data on the GPU, made quickly by copying a little of it there.
#pragma once

#include <cstdint>
#include <vector>

#include "gpu/rig.h"

namespace kimi::gpu_check {

// Values from -1 to 1.
float* RandomDeviceFloats(Rig& rig, Index count);
std::uint16_t* RandomDeviceBf16(Rig& rig, Index count);

// `shape` with `rows` rows of such values.
CacheLayer RandomDeviceCache(Rig& rig, CacheLayer shape, Index rows);

// `count` copies of one random matrix, placed.
std::vector<Matrix> PlaceReplicas(Rig& rig, Encoding encoding, Index rows, Index cols, Index count);

}  // namespace kimi::gpu_check
