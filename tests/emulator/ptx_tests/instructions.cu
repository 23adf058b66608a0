// Runs many forms of PTX instruction and compares each result with one computed on the host. That
// it passes both on a GPU and in the emulator shows that the two read the instructions alike.
//
//   nvcc -std=c++20 -arch=native instructions.cu -o instructions && ./instructions

#include <cstdio>
#include <cstdlib>
#include <random>
#include <vector>

#include "float_forms.cuh"
#include "forms.cuh"
#include "integer_forms.cuh"
#include "warp_forms.cuh"

namespace kimi::forms {
namespace {

constexpr int kWarps = 128;
constexpr int kThreads = 32 * kWarps;

void Check(cudaError_t error) {
  if (error == cudaSuccess) return;
  std::printf("FAILED: %s\n", cudaGetErrorString(error));
  std::exit(1);
}

// Edge cases as integers, floats, doubles and pairs of halves.
constexpr U64 kEdges[] = {
    0,          1,          31,         32,         0x7FFFFFFF, 0x80000000,
    0xFFFFFFFF, ~0ul,       1ul << 63,  0x3F800000, 0xBF000000, 0x40200000,
    0x7F800000, 0xFF800000, 0x7FC00000, 0x007FFFFF, 0x7F7FFFFF, 0x477FF000,
    0x33000000, 0x3F808000, 0x4F000000, 0x3C007C00, 0x00018000, 0x7FF0ul << 48};

U64 RandomInput(std::mt19937_64& random) {
  const U64 bits = random();
  switch (random() % 4) {
    case 0:
      return kEdges[bits % std::size(kEdges)];
    case 1:  // Of moderate size in every format, so that sums cancel and round.
      return (bits & 0x81FF'FFFF'87FF'87FF) | 0x4000'0000'4000'4000;
    case 2:
      return (bits & 0x81FF'FFFF'87FF'87FF) | 0x3E00'0000'3800'3800;
    default:
      return bits;
  }
}

template <typename Forms>
__global__ void Execute(const Inputs* inputs, U64* results) {
  const int first = 32 * blockIdx.x;
  Forms::Run({inputs + first, int(threadIdx.x), results + (first + threadIdx.x) * kMaxForms});
}

template <typename Forms>
void Run(const std::vector<Inputs>& inputs, Tally& tally) {
  std::vector<U64> results(kThreads * kMaxForms);
  Inputs* device_inputs = nullptr;
  U64* device_results = nullptr;
  Check(cudaMalloc(&device_inputs, kThreads * sizeof(Inputs)));
  Check(cudaMalloc(&device_results, results.size() * sizeof(U64)));
  Check(
      cudaMemcpy(device_inputs, inputs.data(), kThreads * sizeof(Inputs), cudaMemcpyHostToDevice));
  Execute<Forms><<<kWarps, 32>>>(device_inputs, device_results);
  Check(cudaGetLastError());
  Check(cudaMemcpy(results.data(), device_results, results.size() * sizeof(U64),
                   cudaMemcpyDeviceToHost));
  Check(cudaFree(device_inputs));
  Check(cudaFree(device_results));
  for (int i = 0; i < kThreads; ++i) {
    Forms::Run({&inputs[i / 32 * 32], i % 32, &results[i * kMaxForms], &tally});
  }
}

int Main() {
  std::mt19937_64 random(1);
  std::vector<Inputs> inputs(kThreads);
  for (Inputs& in : inputs) in = {RandomInput(random), RandomInput(random), RandomInput(random)};

  Tally tally;
  Run<IntegerForms>(inputs, tally);
  Run<FloatForms>(inputs, tally);
  Run<WarpForms>(inputs, tally);
  cudaFuncAttributes attributes;
  Check(cudaFuncGetAttributes(&attributes, Execute<HopperFloatForms>));
  if (attributes.ptxVersion >= 90) Run<HopperFloatForms>(inputs, tally);

  std::printf("%zu of %zu forms for compute_%d agree with the host on %d inputs\n",
              tally.forms.size() - tally.failed.size(), tally.forms.size(), attributes.ptxVersion,
              kThreads);
  return tally.failed.empty() ? 0 : 1;
}

}  // namespace
}  // namespace kimi::forms

int main() { return kimi::forms::Main(); }
