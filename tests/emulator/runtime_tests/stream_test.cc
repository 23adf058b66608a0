#include <thread>
#include <vector>

#include "emulator/runtime_tests/fixture.h"

namespace kimi::emulator {
namespace {

using Streams = RuntimeTest;
using Events = RuntimeTest;

TEST_F(Streams, RunOnlyWhatAWaitDependsOn) {
  cudaStream_t first = NewStream();
  cudaStream_t second = NewStream();
  cudaEvent_t event = NewEvent();
  int* const data = NewDevice(2);
  EXPECT_CUDA(Set(data, 1, first));
  EXPECT_CUDA(cudaEventRecord(event, first));
  EXPECT_CUDA(Add(data, data, 1, first));
  EXPECT_CUDA(Set(data + 1, 5, second));
  EXPECT_EQ(Peek(data), kUnwritten);
  EXPECT_CUDA(cudaEventSynchronize(event));
  EXPECT_EQ(Peek(data), 1);
  EXPECT_CUDA(cudaStreamSynchronize(first));
  EXPECT_EQ(Peek(data), 2);
  EXPECT_EQ(Peek(data + 1), kUnwritten);
}

TEST_F(Streams, OnlyBlockingOnesAreOrderedAgainstStreamZero) {
  for (const unsigned flags : {cudaStreamDefault, cudaStreamNonBlocking}) {
    cudaStream_t stream = NewStream(flags);
    for (const auto& [producer, consumer] :
         {std::pair(stream, cudaStream_t{}), {nullptr, stream}}) {
      int* const value = NewDeviceHolding(0);
      int* const out = NewDevice();
      EXPECT_CUDA(Set(value, 1, producer));
      EXPECT_CUDA(Add(out, value, 0, consumer));
      EXPECT_CUDA(cudaDeviceSynchronize());
      EXPECT_EQ(Peek(out), flags == cudaStreamDefault ? 1 : 0);
    }
  }
}

TEST_F(Streams, WorkOutlivesItsStream) {
  cudaStream_t stream = nullptr;
  int* const out = NewDevice();
  EXPECT_CUDA(cudaStreamCreate(&stream));
  EXPECT_CUDA(Set(out, 4, stream));
  EXPECT_CUDA(cudaStreamDestroy(stream));
  EXPECT_CUDA(cudaStreamSynchronize(nullptr));
  EXPECT_EQ(Peek(out), 4);
  EXPECT_DEATH(Set(out, 4, stream), "the stream was destroyed");
}

TEST_F(Streams, AQueryFailsOnceAndPollingEnds) {
  cudaStream_t stream = NewStream(cudaStreamDefault);
  cudaEvent_t event = NewEvent();
  int* const out = NewDevice();
  EXPECT_CUDA(cudaStreamQuery(stream));
  EXPECT_CUDA(Set(out, 1, stream));
  EXPECT_CUDA(cudaEventRecord(event, stream));
  EXPECT_CUDA(Set(out, 2, stream));
  EXPECT_EQ(cudaEventQuery(event), cudaErrorNotReady);
  EXPECT_CUDA(cudaEventQuery(event));
  EXPECT_EQ(Peek(out), 1);
  EXPECT_EQ(cudaStreamQuery(stream), cudaErrorNotReady);
  EXPECT_CUDA(cudaStreamQuery(stream));
  EXPECT_EQ(Peek(out), 2);
  EXPECT_CUDA(cudaStreamQuery(nullptr));
  EXPECT_CUDA(cudaGetLastError());
}

TEST_F(Streams, BelongToOneDevice) {
  cudaStream_t stream = NewStream();
  cudaEvent_t event = NewEvent();
  int* const out = NewDevice();
  EXPECT_CUDA(Set(out, 1, stream));
  EXPECT_CUDA(cudaEventRecord(event, stream));

  EXPECT_CUDA(cudaSetDevice(1));
  EXPECT_EQ(Set(out, 2, stream), cudaErrorInvalidResourceHandle);
  EXPECT_EQ(cudaEventRecord(event, nullptr), cudaErrorInvalidResourceHandle);
  EXPECT_CUDA(cudaDeviceSynchronize());
  EXPECT_EQ(cudaEventQuery(event), cudaErrorNotReady);
  EXPECT_CUDA(cudaStreamWaitEvent(nullptr, event, 0));
  EXPECT_CUDA(cudaDeviceSynchronize());
  EXPECT_CUDA(cudaSetDevice(0));
  EXPECT_EQ(Peek(out), 1);
}

TEST_F(Streams, RunHostCallbacksInOrder) {
  cudaStream_t stream = NewStream();
  int* const value = NewPinned();
  const auto triple = [](void* data) { *static_cast<int*>(data) *= 3; };
  EXPECT_CUDA(Set(value, 2, stream));
  EXPECT_CUDA(cudaLaunchHostFunc(stream, triple, value));
  EXPECT_CUDA(Add(value, value, 1, stream));
  EXPECT_CUDA(cudaStreamSynchronize(stream));
  EXPECT_EQ(*value, 7);

  const auto calls_cuda = [](void*) { cudaGetLastError(); };
  EXPECT_DEATH((cudaLaunchHostFunc(stream, calls_cuda, nullptr), cudaStreamSynchronize(stream)),
               "cudaGetLastError: a host callback may not call CUDA");
}

TEST_F(Streams, HoldAnyAmountOfWork) {
  int count = 0;
  const auto increment = [](void* data) { ++*static_cast<int*>(data); };
  for (int i = 0; i < 100'000; ++i) cudaLaunchHostFunc(nullptr, increment, &count);
  EXPECT_CUDA(cudaStreamSynchronize(nullptr));
  EXPECT_EQ(count, 100'000);
}

TEST_F(Streams, ServeThreadsThatEachHaveACurrentDevice) {
  EXPECT_CUDA(cudaSetDevice(1));
  const auto work = [](int device) {
    int current = -1;
    EXPECT_CUDA(cudaGetDevice(&current));
    EXPECT_EQ(current, 0);
    EXPECT_CUDA(cudaSetDevice(device));
    for (int round = 0; round < 200; ++round) {
      void* data = nullptr;
      int value = 0;
      EXPECT_CUDA(cudaMalloc(&data, 4));
      EXPECT_CUDA(Set(static_cast<int*>(data), round));
      EXPECT_CUDA(cudaMemcpy(&value, data, 4, cudaMemcpyDeviceToHost));
      EXPECT_CUDA(cudaFree(data));
      EXPECT_EQ(value, round);
    }
  };
  std::vector<std::jthread> threads;
  for (const int device : {0, 1, 0, 1}) threads.emplace_back(work, device);
}

TEST_F(Events, AMissingWaitGivesAWrongAnswer) {
  for (const bool wait : {false, true}) {
    cudaStream_t producer = NewStream();
    cudaStream_t consumer = NewStream();
    cudaEvent_t event = NewEvent();
    int* const value = NewDeviceHolding(0);
    int* const out = NewDevice();
    EXPECT_CUDA(Set(value, 1, producer));
    EXPECT_CUDA(cudaEventRecord(event, producer));
    if (wait) cudaStreamWaitEvent(consumer, event, 0);
    EXPECT_CUDA(Add(out, value, 0, consumer));
    EXPECT_CUDA(cudaDeviceSynchronize());
    EXPECT_EQ(Peek(out), wait ? 1 : 0);
  }
}

TEST_F(Events, ABufferReusedTooSoonGivesAWrongAnswer) {
  int* const buffer = NewDeviceHolding(1);
  int* const out = NewDevice();
  EXPECT_CUDA(Add(out, buffer, 0, NewStream()));
  EXPECT_CUDA(Set(buffer, 2, NewStream()));
  EXPECT_CUDA(cudaDeviceSynchronize());
  EXPECT_EQ(Peek(out), 2);
}

TEST_F(Events, AWaitIsForTheLatestRecordBeforeIt) {
  cudaStream_t producer = NewStream();
  cudaStream_t consumer = NewStream();
  cudaEvent_t event = NewEvent();
  int* const out = NewDevice();
  for (const int value : {1, 2}) {
    EXPECT_CUDA(cudaStreamWaitEvent(consumer, event, 0));
    EXPECT_CUDA(Set(out, value, producer));
    EXPECT_CUDA(cudaEventRecord(event, producer));
    EXPECT_CUDA(cudaStreamSynchronize(consumer));
    EXPECT_EQ(Peek(out), value == 1 ? kUnwritten : 1);
  }
}

TEST_F(Events, MeasureTheWorkBetweenThem) {
  cudaEvent_t start = NewEvent();
  cudaEvent_t end = NewEvent();
  cudaEvent_t untimed = NewEvent(cudaEventDisableTiming);
  float ms = 0;
  EXPECT_EQ(cudaEventElapsedTime(&ms, start, end), cudaErrorInvalidResourceHandle);

  const auto sleep = [](void*) { std::this_thread::sleep_for(std::chrono::milliseconds(5)); };
  EXPECT_CUDA(cudaEventRecord(start, nullptr));
  EXPECT_CUDA(cudaLaunchHostFunc(nullptr, sleep, nullptr));
  EXPECT_CUDA(cudaEventRecord(untimed, nullptr));
  EXPECT_CUDA(cudaEventRecord(end, nullptr));
  EXPECT_EQ(cudaEventElapsedTime(&ms, start, end), cudaErrorNotReady);
  EXPECT_CUDA(cudaEventSynchronize(end));
  EXPECT_CUDA(cudaEventElapsedTime(&ms, start, end));
  EXPECT_GE(ms, 5);
  EXPECT_EQ(cudaEventElapsedTime(&ms, start, untimed), cudaErrorInvalidResourceHandle);
}

}  // namespace
}  // namespace kimi::emulator
