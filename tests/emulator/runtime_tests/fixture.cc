#include "emulator/runtime_tests/fixture.h"

namespace kimi::emulator {

void RuntimeTest::SetUp() {
  if (FindControl() == nullptr) GTEST_SKIP() << "not running under kimi-emulate";
  control().ResetStatistics();
}

void RuntimeTest::TearDown() {
  if (FindControl() == nullptr) return;
  for (const int device : {1, 0}) {
    EXPECT_CUDA(cudaSetDevice(device));
    EXPECT_CUDA(cudaDeviceSynchronize());
  }
  control().ClearFault();
  for (const std::function<void()>& release : releases_) release();
  EXPECT_TRUE(control().GetStatistics().live == Statistics::Live());
}

int RuntimeTest::Capability() {
  cudaDeviceProp card = {};
  EXPECT_CUDA(cudaGetDeviceProperties(&card, 0));
  return card.major * 10 + card.minor;
}

int* RuntimeTest::NewDevice(std::size_t ints) {
  void* data = nullptr;
  EXPECT_CUDA(cudaMalloc(&data, ints * sizeof(int)));
  releases_.emplace_back([=] { EXPECT_CUDA(cudaFree(data)); });
  return static_cast<int*>(data);
}

int* RuntimeTest::NewDeviceHolding(int value) {
  int* const data = NewDevice();
  cudaStream_t stream = NewStream();
  EXPECT_CUDA(cudaMemcpyAsync(data, &value, sizeof(value), cudaMemcpyHostToDevice, stream));
  EXPECT_CUDA(cudaStreamSynchronize(stream));
  return data;
}

int* RuntimeTest::NewPinned(std::size_t ints) {
  void* data = nullptr;
  EXPECT_CUDA(cudaMallocHost(&data, ints * sizeof(int)));
  releases_.emplace_back([=] { EXPECT_CUDA(cudaFreeHost(data)); });
  return static_cast<int*>(data);
}

cudaStream_t RuntimeTest::NewStream(unsigned flags) {
  cudaStream_t stream = nullptr;
  EXPECT_CUDA(cudaStreamCreateWithFlags(&stream, flags));
  releases_.emplace_back([=] { EXPECT_CUDA(cudaStreamDestroy(stream)); });
  return stream;
}

cudaEvent_t RuntimeTest::NewEvent(unsigned flags) {
  cudaEvent_t event = nullptr;
  EXPECT_CUDA(cudaEventCreateWithFlags(&event, flags));
  releases_.emplace_back([=] { EXPECT_CUDA(cudaEventDestroy(event)); });
  return event;
}

cudaGraphExec_t RuntimeTest::NewGraph(cudaStream_t stream, const std::function<void()>& queue) {
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t executable = nullptr;
  EXPECT_CUDA(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal));
  queue();
  EXPECT_CUDA(cudaStreamEndCapture(stream, &graph));
  EXPECT_CUDA(cudaGraphInstantiate(&executable, graph, 0));
  EXPECT_CUDA(cudaGraphDestroy(graph));
  releases_.emplace_back([=] { EXPECT_CUDA(cudaGraphExecDestroy(executable)); });
  return executable;
}

int RuntimeTest::Peek(const int* device) {
  int value = 0;
  cudaStream_t stream = NewStream();
  EXPECT_CUDA(cudaMemcpyAsync(&value, device, sizeof(value), cudaMemcpyDeviceToHost, stream));
  EXPECT_CUDA(cudaStreamSynchronize(stream));
  return value;
}

void RuntimeTest::ExpectFault(cudaError_t error, const char* message) {
  EXPECT_EQ(cudaDeviceSynchronize(), error);
  EXPECT_THAT(control().LastFault().value_or(ptx::Fault()).message, testing::HasSubstr(message));
  control().ClearFault();
}

}  // namespace kimi::emulator
