// Recurrent models and rounded weights on a GPU.
#include <array>

#include "api/cuda_fixture.h"

namespace kimi::test {
namespace {

using CudaK3 = EmulatedTest;

// The slots of state take turns, and no graph may have one built in.
TEST_F(CudaK3, TwoSessionsDecodeByOneGraphAcrossTheStartOfSparseAttention) {
  const SafetensorsModel tiny = TinyK3({.top_k = 6});
  const Model model = OpenOnGpu({}, tiny);
  const Model reference = Open({.device = Device::kReference}, tiny);
  std::array sessions = {Session::Create(model).value(), Session::Create(model).value()};
  for (std::size_t length = 1; length <= 12; ++length) {
    for (std::size_t i = 0; i < sessions.size(); ++i) {
      const std::vector<TokenId> tokens = Tokens(length, i);
      sessions[i].Append({tokens.back()}).Check();
      EXPECT_LT(RelativeError(LogitsOf(sessions[i]), FreshLogits(reference, tokens)), kEqual);
    }
  }
  EXPECT_EQ(Statistics().graph_instantiations, 2);  // One dense and one sparse.
  EXPECT_EQ(Statistics().graph_launches, 22);
}

TEST_F(CudaK3, DenseWeightsAreRoundedAsOnTheCpu) {
  const std::vector<float> want = AllLogits(Open({.dense_bits = 8}, TinyK3()), Tokens(9));
  const Model model = OpenOnGpu({.dense_bits = 8}, TinyK3());
  EXPECT_EQ(model.info().dense_bits, 8);
  EXPECT_LT(RelativeError(AllLogits(model, Tokens(9)), want), kEqual);
}

}  // namespace
}  // namespace kimi::test
