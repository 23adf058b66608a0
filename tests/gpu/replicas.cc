#include "gpu/replicas.h"

#include <algorithm>

#include "gpu/host_matrix.h"
#include "support/cache_values.h"

namespace kimi::gpu_check {
namespace {

constexpr Index kDrawnValues = Index{1} << 18;
constexpr Index kDrawnRows = 128;  // One tile of FP8.

// Repeats the first `filled` bytes of `memory` through all of it.
void Multiply(Rig& rig, std::uint8_t* memory, Index filled, Index bytes) {
  for (; filled < bytes; filled *= 2) {
    rig->Download(memory + filled, memory, std::min(filled, bytes - filled));
  }
  rig.Fence();
}

template <typename T>
T* Fill(Rig& rig, Index count, T (*convert)(float)) {
  Random random(count);
  std::vector<T> drawn;
  for (const float value : RandomFloats(random, std::min(count, kDrawnValues))) {
    drawn.push_back(convert(value));
  }
  std::uint8_t* memory = rig.Allocate(BytesOf<T>(count));
  rig.Overwrite(reinterpret_cast<T*>(memory), drawn);
  Multiply(rig, memory, BytesOf<T>(std::ssize(drawn)), BytesOf<T>(count));
  return reinterpret_cast<T*>(memory);
}

}  // namespace

float* RandomDeviceFloats(Rig& rig, Index count) {
  return Fill<float>(rig, count, [](float value) { return value; });
}

std::uint16_t* RandomDeviceBf16(Rig& rig, Index count) { return Fill(rig, count, FloatToBf16); }

CacheLayer RandomDeviceCache(Rig& rig, CacheLayer shape, Index rows) {
  Random random(rows);
  const std::vector<std::uint8_t> drawn = test::EncodeCache(
      shape, test::RandomCacheValues(random, shape, std::min(rows, kDrawnValues / shape.width)));
  shape.data = rig.Allocate(rows * shape.row_bytes());
  rig.Overwrite(shape.Row(0), drawn);
  Multiply(rig, shape.Row(0), std::ssize(drawn), rows * shape.row_bytes());
  return shape;
}

std::vector<Matrix> PlaceReplicas(Rig& rig, Encoding encoding, Index rows, Index cols,
                                  Index count) {
  // A router's rows must all differ, or its choices would be ties.
  Random random(rows * cols);
  HostMatrix stored(random, encoding, rows <= 4 * kDrawnRows ? rows : kDrawnRows, cols);
  if (stored.view().rows < rows) stored.Repeat(rows);

  const Index bytes = rig->PlacedBytes(stored.view());
  std::uint8_t* memory = rig.Allocate(count * bytes);
  std::vector replicas(count, rig->Place(stored.view(), memory));
  Multiply(rig, memory, bytes, count * bytes);
  for (Index i = 0; i < count; ++i) {
    replicas[i].data += i * bytes;
    if (replicas[i].scales.data != nullptr) replicas[i].scales.data += i * bytes;
  }
  return replicas;
}

}  // namespace kimi::gpu_check
