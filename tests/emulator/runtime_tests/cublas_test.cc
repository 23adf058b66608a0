#include <cublas_v2.h>

#include <bit>
#include <cmath>
#include <cstdint>
#include <random>
#include <vector>

#include "emulator/runtime_tests/fixture.h"

namespace kimi::emulator {
namespace {

constexpr auto kBf16 = CUDA_R_16BF;
constexpr auto kF32 = CUDA_R_32F;
constexpr auto kOk = CUBLAS_STATUS_SUCCESS;

// The arguments of a product. By default all matrices are 8 x 8 and dense.
struct Product {
  struct Operand {
    void* data = nullptr;
    cudaDataType type = kF32;
    int pitch = 8;
    long long stride = 0;
    bool transposed = false;

    cublasOperation_t operation() const { return transposed ? CUBLAS_OP_T : CUBLAS_OP_N; }
    std::size_t Index(int item, int row, int column) const {
      return item * stride + (transposed ? row * pitch + column : column * pitch + row);
    }
  };
  Operand a, b, c;
  int m = 8, n = 8, k = 8, batch = 1;
  float alpha = 1, beta = 0;
  cublasComputeType_t compute = CUBLAS_COMPUTE_32F;
};

class Cublas : public RuntimeTest {
 protected:
  static constexpr std::size_t kElements = 4096;  // Of each operand that Upload() makes.

  void SetUp() override {
    RuntimeTest::SetUp();
    if (IsSkipped()) return;
    ASSERT_EQ(cublasCreate(&handle_), kOk);
    EXPECT_EQ(cublasSetMathMode(handle_, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION), kOk);
    const std::vector<float> ones(kElements, 1);
    plain_ = {.a = {Upload(ones, kF32)}, .b = {Upload(ones, kF32)}, .c = {NewDevice(kElements)}};
  }

  void TearDown() override {
    if (IsSkipped()) return;
    EXPECT_CUDA(cudaSetDevice(0));
    EXPECT_EQ(cublasDestroy(handle_), kOk);
    RuntimeTest::TearDown();
  }

  // Exact in bf16.
  std::vector<float> RandomValues() {
    std::vector<float> values(kElements);
    for (float& value : values) value = std::ldexp(static_cast<int>(random_() % 255) - 127, -7);
    return values;
  }

  void* Upload(const std::vector<float>& values, cudaDataType type) {
    std::vector<std::uint16_t> narrow(values.size());
    for (std::size_t i = 0; i < values.size(); ++i) {
      narrow[i] = std::bit_cast<std::uint32_t>(values[i]) >> 16;
    }
    void* const device = NewDevice(values.size());
    EXPECT_CUDA(type == kF32
                    ? cudaMemcpy(device, values.data(), values.size() * 4, cudaMemcpyDefault)
                    : cudaMemcpy(device, narrow.data(), values.size() * 2, cudaMemcpyDefault));
    EXPECT_CUDA(cudaDeviceSynchronize());
    return device;
  }

  static std::vector<float> Download(const Product::Operand& operand) {
    std::vector<float> values(kElements);
    EXPECT_CUDA(cudaMemcpy(values.data(), operand.data, kElements * 4, cudaMemcpyDefault));
    if (operand.type == kF32) return values;
    std::vector<std::uint16_t> narrow(kElements);
    EXPECT_CUDA(cudaMemcpy(narrow.data(), operand.data, kElements * 2, cudaMemcpyDefault));
    for (std::size_t i = 0; i < kElements; ++i) {
      values[i] = std::bit_cast<float>(std::uint32_t{narrow[i]} << 16);
    }
    return values;
  }

  cublasStatus_t Run(const Product& p) {
    if (p.batch == 1) {
      return cublasGemmEx(handle_, p.a.operation(), p.b.operation(), p.m, p.n, p.k, &p.alpha,
                          p.a.data, p.a.type, p.a.pitch, p.b.data, p.b.type, p.b.pitch, &p.beta,
                          p.c.data, p.c.type, p.c.pitch, p.compute, CUBLAS_GEMM_DEFAULT);
    }
    return cublasGemmStridedBatchedEx(
        handle_, p.a.operation(), p.b.operation(), p.m, p.n, p.k, &p.alpha, p.a.data, p.a.type,
        p.a.pitch, p.a.stride, p.b.data, p.b.type, p.b.pitch, p.b.stride, &p.beta, p.c.data,
        p.c.type, p.c.pitch, p.c.stride, p.batch, p.compute, CUBLAS_GEMM_DEFAULT);
  }

  // Runs the plain product with one change.
  cublasStatus_t RunWith(const std::function<void(Product&)>& change) {
    Product product = plain_;
    change(product);
    return Run(product);
  }

  // Every sum here is exact in float32, whatever its order. What lies between columns must stay.
  void ExpectRightAnswer(Product p) {
    const std::vector<float> a = RandomValues();
    const std::vector<float> b = RandomValues();
    std::vector<float> want = RandomValues();
    p.a.data = Upload(a, p.a.type);
    p.b.data = Upload(b, p.b.type);
    p.c.data = Upload(want, p.c.type);
    for (int cell = 0; cell < p.batch * p.m * p.n; ++cell) {
      const int item = cell / (p.m * p.n), i = cell / p.n % p.m, j = cell % p.n;
      float sum = 0;
      for (int k = 0; k < p.k; ++k) sum += a[p.a.Index(item, i, k)] * b[p.b.Index(item, k, j)];
      float& c = want[p.c.Index(item, i, j)];
      c = p.alpha * sum + p.beta * c;
      if (p.c.type == kBf16 && c != 0) {
        c = std::ldexp(std::nearbyint(std::ldexp(c, 7 - std::ilogb(c))), std::ilogb(c) - 7);
      }
    }
    ASSERT_EQ(Run(p), kOk);
    EXPECT_EQ(Download(p.c), want);
  }

  static void* Offset(void* data, int bytes) { return static_cast<char*>(data) + bytes; }
  float First() { return std::bit_cast<float>(Peek(static_cast<int*>(plain_.c.data))); }

  cublasHandle_t handle_ = nullptr;
  Product plain_;
  std::mt19937 random_;
};

TEST_F(Cublas, MultipliesEveryTypeAndTransposition) {
  for (const auto& [in, out] : {std::pair(kBf16, kBf16), {kBf16, kF32}, {kF32, kF32}}) {
    for (int form = 0; form < 8; ++form) {
      SCOPED_TRACE(testing::Message() << in << " to " << out << ", form " << form);
      ExpectRightAnswer({.a = {nullptr, in, 40, 1496, (form & 1) != 0},
                         .b = {nullptr, in, 48, 0, (form & 2) != 0},
                         .c = {nullptr, out, 24, 400},
                         .m = 19 - form,
                         .n = 1 + form,
                         .k = 37 - form,
                         .batch = form < 4 ? 1 : 2,
                         .alpha = 0.5,
                         .beta = form % 3 - 1.0F});
    }
  }
}

TEST_F(Cublas, BatchItemsMayInterleaveButNotOverlap) {
  ExpectRightAnswer({.a = {nullptr, kBf16, 8, 64, true},
                     .b = {nullptr, kBf16, 24, 8},
                     .c = {nullptr, kBf16, 24, 8},
                     .batch = 3});
  EXPECT_DEATH(RunWith([](Product& p) { p.batch = 4, p.c.pitch = 24, p.c.stride = 8; }),
               "items of C overlap");
  EXPECT_DEATH(RunWith([](Product& p) { p.batch = 2; }), "items of C overlap");
}

TEST_F(Cublas, TheOutputMayInterleaveWithAnInputButNotOverlapIt) {
  plain_.b.pitch = plain_.c.pitch = 16;
  EXPECT_EQ(RunWith([](Product& p) { p.c.data = Offset(p.b.data, 32); }), kOk);
  EXPECT_DEATH(RunWith([](Product& p) { p.c.data = Offset(p.b.data, 48); }), "C overlaps B");
  EXPECT_DEATH(RunWith([](Product& p) { p.c.data = Offset(p.a.data, 240); }), "C overlaps A");
}

TEST_F(Cublas, ReadsTheOutputOnlyIfBetaIsNotZero) {
  EXPECT_EQ(RunWith([](Product& p) { p.beta = 1; }), kOk);
  ExpectFault(cudaErrorLaunchFailure, "uninitialised read");
  EXPECT_EQ(Run(plain_), kOk);
  EXPECT_CUDA(cudaDeviceSynchronize());
  EXPECT_EQ(First(), 8);
}

TEST_F(Cublas, RoundingVariesWithTheShape) {
  std::vector<float> values(kElements);
  for (float& value : values) value = std::uniform_real_distribution<float>(-1, 1)(random_);
  plain_.a = {Upload(values, kF32), kF32, 512, 0, true};
  plain_.b.pitch = plain_.k = 512;
  const auto first_column = [&](int n) {
    EXPECT_EQ(RunWith([&](Product& p) { p.n = n; }), kOk);
    std::vector<float> c = Download(plain_.c);
    c.resize(8);
    return c;
  };
  const std::vector<float> alone = first_column(1);
  EXPECT_EQ(first_column(1), alone);
  EXPECT_NE(first_column(2), alone);
  EXPECT_THAT(first_column(2), testing::Pointwise(testing::FloatNear(1e-4), alone));
}

TEST_F(Cublas, RefusesWhatTheRealLibraryDoes) {
  constexpr auto kUnsupported = CUBLAS_STATUS_NOT_SUPPORTED;
  constexpr auto kInvalid = CUBLAS_STATUS_INVALID_VALUE;
  EXPECT_EQ(RunWith([](Product& p) { p.a.type = kBf16; }), kUnsupported);
  EXPECT_EQ(RunWith([](Product& p) { p.c.type = kBf16; }), kUnsupported);
  EXPECT_EQ(RunWith([](Product& p) { p.compute = CUBLAS_COMPUTE_32F_FAST_TF32; }), kUnsupported);
  EXPECT_EQ(RunWith([](Product& p) { p.n = -1; }), kInvalid);
  EXPECT_EQ(RunWith([](Product& p) { p.c.pitch = 4; }), kInvalid);
  EXPECT_EQ(RunWith([](Product& p) { p.k = 12; }), kInvalid);
  EXPECT_EQ(RunWith([](Product& p) { p.k = p.b.pitch = 12, p.a.transposed = true; }), kInvalid);
  EXPECT_EQ(RunWith([](Product& p) { p.n = 0; }), kOk);
  EXPECT_EQ(control().GetStatistics().direct_launches, 0);
  EXPECT_STREQ(cublasGetStatusName(kInvalid), "CUBLAS_STATUS_INVALID_VALUE");
}

TEST_F(Cublas, DemandsAlignmentAndFullExtents) {
  EXPECT_DEATH(RunWith([](Product& p) { p.a.data = Offset(p.a.data, 8); }), "address of A");
  EXPECT_DEATH(RunWith([](Product& p) { p.b.pitch = 10; }), "pitch of B");
  EXPECT_DEATH(RunWith([](Product& p) { p.batch = 2, p.c.stride = 66; }), "stride of C");
  EXPECT_EQ(RunWith([](Product& p) { p.n = 512; }), kOk);
  EXPECT_DEATH(RunWith([](Product& p) { p.n = 513; }), "B, .* is not within one allocation");
  EXPECT_DEATH(RunWith([&](Product& p) { p.c.data = NewPinned(64); }), "C, .* is not within");
}

TEST_F(Cublas, DemandsFullPrecision) {
  EXPECT_DEATH(cublasSetMathMode(handle_, CUBLAS_TF32_TENSOR_OP_MATH), "round their inputs");
  EXPECT_EQ(cublasSetMathMode(handle_, CUBLAS_DEFAULT_MATH), kOk);
  EXPECT_DEATH(RunWith([](Product& p) { p.a.type = p.b.type = p.c.type = kBf16; }),
               "DISALLOW_REDUCED_PRECISION_REDUCTION");
}

TEST_F(Cublas, WorkGoesToTheHandlesStreamAndCanBeCaptured) {
  cudaStream_t stream = NewStream();
  EXPECT_EQ(cublasSetStream(handle_, stream), kOk);
  EXPECT_EQ(Run(plain_), kOk);
  EXPECT_CUDA(cudaStreamSynchronize(nullptr));
  EXPECT_TRUE(std::isnan(First()));
  EXPECT_CUDA(cudaStreamSynchronize(stream));
  EXPECT_EQ(First(), 8);

  plain_.beta = 1;
  cudaGraphExec_t graph = NewGraph(stream, [&] { EXPECT_EQ(Run(plain_), kOk); });
  plain_.alpha = 100;
  for (int i = 0; i < 2; ++i) EXPECT_CUDA(cudaGraphLaunch(graph, stream));
  EXPECT_CUDA(cudaStreamSynchronize(stream));
  EXPECT_EQ(First(), 24);
  EXPECT_EQ(control().GetStatistics().kernels.at("cublasGemmEx"), 3);
}

TEST_F(Cublas, AHandleCannotBeCreatedDuringACapture) {
  cudaStream_t stream = NewStream();
  cublasHandle_t other = nullptr;
  cudaGraph_t graph = nullptr;
  EXPECT_CUDA(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal));
  EXPECT_EQ(cublasCreate(&other), CUBLAS_STATUS_NOT_INITIALIZED);
  EXPECT_EQ(cudaStreamEndCapture(stream, &graph), cudaErrorStreamCaptureInvalidated);
}

TEST_F(Cublas, TheWorkspaceIsAlignedOverwrittenAndSetAfterTheStream) {
  constexpr std::size_t kBytes = 32 << 20;
  int* const workspace = NewDevice(kBytes / 4);
  EXPECT_EQ(cublasSetWorkspace(handle_, workspace + 32, 1 << 20), CUBLAS_STATUS_INVALID_VALUE);
  EXPECT_DEATH(cublasSetWorkspace(handle_, workspace, kBytes + 1), "not within one allocation");
  if (Capability() == 90) {
    EXPECT_DEATH(cublasSetWorkspace(handle_, workspace, 4 << 20), "32 MiB");
  }
  EXPECT_EQ(cublasSetWorkspace(handle_, workspace, kBytes), kOk);
  EXPECT_EQ(cublasSetStream(handle_, nullptr), kOk);
  EXPECT_DEATH(Run(plain_), "discarded the workspace");

  EXPECT_EQ(cublasSetWorkspace(handle_, workspace, kBytes), kOk);
  EXPECT_CUDA(Set(workspace, 5));
  EXPECT_EQ(Run(plain_), kOk);
  EXPECT_CUDA(cudaDeviceSynchronize());
  EXPECT_NE(Peek(workspace), 5);
}

TEST_F(Cublas, AHandleBelongsToOneDeviceAndFailsWithIt) {
  EXPECT_CUDA(Set(nullptr, 0));
  EXPECT_EQ(cudaDeviceSynchronize(), cudaErrorIllegalAddress);
  EXPECT_EQ(Run(plain_), CUBLAS_STATUS_EXECUTION_FAILED);
  control().ClearFault();

  EXPECT_CUDA(cudaSetDevice(1));
  EXPECT_DEATH(Run(plain_), "belongs to device 0, but device 1 is current");
  cublasHandle_t other = nullptr;
  ASSERT_EQ(cublasCreate(&other), kOk);
  std::swap(handle_, other);
  EXPECT_DEATH(Run(plain_), "A, .* of the handle's device");
  std::swap(handle_, other);
  EXPECT_EQ(cublasDestroy(other), kOk);
  EXPECT_DEATH(cublasDestroy(other), "the handle was destroyed");
  EXPECT_DEATH(cublasSetAtomicsMode(handle_, CUBLAS_ATOMICS_ALLOWED),
               "not implemented: cublasSetAtomicsMode");
}

}  // namespace
}  // namespace kimi::emulator
