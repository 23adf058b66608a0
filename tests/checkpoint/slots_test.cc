#include <gtest/gtest.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "checkpoint/checkpoint.h"
#include "support/files.h"
#include "support/tiny_model.h"

namespace kimi::test {
namespace {

Index WeightBytes(const ModelWeights& weights) {
  Index bytes = 0;
  ForEachMatrix(weights, [&](Part, const Matrix& matrix) { bytes += matrix.StoredBytes(); });
  return bytes;
}

TEST(WeightSlots, MoveEveryViewAndSharedStorageOnce) {
  const TempDir dir;
  GgufModel tied = TinyK2Gguf();
  tied.tensors.erase("output.weight");
  tied.Write(dir / "tied.gguf");
  TinyK2().Write(dir.path());

  // In one the head is the embedding; in the other key_up and value_up are one tensor.
  for (const char* file : {"tied.gguf", "model.safetensors"}) {
    Checkpoint checkpoint = OpenCheckpoint(dir / file).value();
    ModelWeights& weights = checkpoint.weights;
    const std::vector<MatrixSlot> slots = SlotsOf(weights);
    EXPECT_EQ(std::ranges::count_if(slots, [](auto& slot) { return slot.twin != nullptr; }),
              checkpoint.container == "gguf" ? 1 : 2);

    const Index bytes = WeightBytes(weights);
    std::vector<std::uint8_t> memory(bytes);
    std::uint8_t* next = memory.data();
    for (const MatrixSlot& slot : slots) {
      Matrix moved = *slot.view;
      moved.data = std::exchange(next, next + moved.StoredBytes());
      slot.Replace(moved);
    }
    EXPECT_EQ(next, memory.data() + bytes);
    EXPECT_EQ(WeightBytes(weights), bytes);
    for (const Matrix& view : {weights.head, weights.layers[1].attention.value_up.stored}) {
      EXPECT_TRUE(view.data >= memory.data() && view.data < next) << file;
    }
  }
}

}  // namespace
}  // namespace kimi::test
