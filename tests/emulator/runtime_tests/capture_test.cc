#include <functional>
#include <thread>
#include <vector>

#include "emulator/runtime_tests/fixture.h"

namespace kimi::emulator {
namespace {

using ::testing::ElementsAre;

constexpr auto kGlobal = cudaStreamCaptureModeGlobal;
constexpr auto kThreadLocal = cudaStreamCaptureModeThreadLocal;
constexpr auto kRelaxed = cudaStreamCaptureModeRelaxed;

class Graphs : public RuntimeTest {
 protected:
  void SetUp() override {
    RuntimeTest::SetUp();
    if (IsSkipped()) return;
    stream_ = NewStream();
    side_ = NewStream();
    event_ = NewEvent();
    data_ = NewDeviceHolding(0);
  }

  static cudaError_t End(cudaStream_t stream) {
    cudaGraph_t graph = nullptr;
    const cudaError_t status = cudaStreamEndCapture(stream, &graph);
    EXPECT_EQ(graph != nullptr, status == cudaSuccess);
    if (graph != nullptr) cudaGraphDestroy(graph);
    cudaGetLastError();
    return status;
  }

  // Makes `call` during a capture, which must survive exactly if the call succeeds.
  cudaError_t During(const std::function<cudaError_t()>& call,
                     cudaStreamCaptureMode mode = kThreadLocal) {
    EXPECT_CUDA(cudaStreamBeginCapture(stream_, mode));
    const cudaError_t status = call();
    EXPECT_EQ(End(stream_), status == cudaSuccess ? status : cudaErrorStreamCaptureInvalidated);
    return status;
  }

  static cudaError_t InAnotherThread(const std::function<cudaError_t()>& call) {
    cudaError_t status = cudaSuccess;
    std::thread([&] { status = call(); }).join();
    return status;
  }

  static cudaError_t Allocate() {
    void* data = nullptr;
    const cudaError_t status = cudaMalloc(&data, 4);
    return status != cudaSuccess ? status : cudaFree(data);
  }

  cudaError_t Link(cudaStream_t from, cudaStream_t to) {
    EXPECT_CUDA(cudaEventRecord(event_, from));
    return cudaStreamWaitEvent(to, event_, 0);
  }

  cudaStream_t stream_ = nullptr;
  cudaStream_t side_ = nullptr;
  cudaEvent_t event_ = nullptr;
  int* data_ = nullptr;
};

TEST_F(Graphs, RecordWithoutRunningAndFreezeArguments) {
  int amount = 3;
  void* arguments[] = {static_cast<void*>(&data_), &amount};
  cudaGraphExec_t graph = NewGraph(stream_, [&] {
    EXPECT_CUDA(cudaLaunchKernel(kernels_.set, 1, 1, arguments, 0, stream_));
    EXPECT_CUDA(Add(data_, data_, 1, stream_));
  });
  amount = 100;
  EXPECT_CUDA(cudaDeviceSynchronize());
  EXPECT_EQ(Peek(data_), 0);
  for (int i = 0; i < 3; ++i) EXPECT_CUDA(cudaGraphLaunch(graph, stream_));
  EXPECT_CUDA(Add(data_, data_, 10, stream_));
  EXPECT_EQ(Peek(data_), 0);
  EXPECT_CUDA(cudaStreamSynchronize(stream_));
  EXPECT_EQ(Peek(data_), 14);

  const Statistics statistics = control().GetStatistics();
  EXPECT_EQ(statistics.graph_instantiations, 1);
  EXPECT_EQ(statistics.graph_launches, 3);
  EXPECT_EQ(statistics.replayed_launches, 6);
  EXPECT_EQ(statistics.direct_launches, 1);
  EXPECT_EQ(statistics.kernels.at("kimi::emulator::AddKernel(int*, int const*, int)"), 4);
}

TEST_F(Graphs, ReadPinnedMemoryAtEachReplay) {
  int* const host = NewPinned();
  cudaGraphExec_t graph = NewGraph(stream_, [&] {
    EXPECT_CUDA(cudaMemcpyAsync(data_, host, 4, cudaMemcpyHostToDevice, stream_));
    EXPECT_CUDA(Add(data_, data_, 1, stream_));
    EXPECT_CUDA(cudaMemcpyAsync(host, data_, 4, cudaMemcpyDeviceToHost, stream_));
  });
  *host = 10;
  EXPECT_CUDA(cudaGraphUpload(graph, stream_));
  EXPECT_CUDA(cudaGraphLaunch(graph, stream_));
  EXPECT_CUDA(cudaGraphLaunch(graph, side_));  // Launches of one graph never overlap.
  EXPECT_CUDA(cudaStreamSynchronize(side_));
  EXPECT_EQ(*host, 12);
}

TEST_F(Graphs, ListTheirNodes) {
  const auto nothing = [](void*) {};
  EXPECT_CUDA(cudaStreamBeginCapture(stream_, kGlobal));
  EXPECT_CUDA(cudaMemsetAsync(data_, 0, 4, stream_));
  EXPECT_CUDA(Set(data_, 1, stream_));
  EXPECT_CUDA(cudaEventRecord(event_, stream_));
  EXPECT_CUDA(cudaLaunchHostFunc(stream_, nothing, nullptr));
  cudaGraph_t graph = nullptr;
  EXPECT_CUDA(cudaStreamEndCapture(stream_, &graph));

  std::size_t count = 0;
  EXPECT_CUDA(cudaGraphGetNodes(graph, nullptr, &count));
  std::vector<cudaGraphNode_t> nodes(count);
  std::vector<cudaGraphNodeType> types(count);
  EXPECT_CUDA(cudaGraphGetNodes(graph, nodes.data(), &count));
  for (std::size_t i = 0; i < count; ++i) EXPECT_CUDA(cudaGraphNodeGetType(nodes[i], &types[i]));
  EXPECT_THAT(types,
              ElementsAre(cudaGraphNodeTypeMemset, cudaGraphNodeTypeKernel, cudaGraphNodeTypeHost));
  EXPECT_CUDA(cudaGraphDestroy(graph));
  EXPECT_DEATH(cudaGraphDestroy(graph), "the graph was destroyed");
}

TEST_F(Graphs, OrderBranchesOnlyWhereTheyAreJoined) {
  for (const bool join_in_time : {false, true}) {
    int* const branch = NewDeviceHolding(0);
    cudaGraphExec_t graph = NewGraph(stream_, [&] {
      EXPECT_CUDA(Set(data_, 1, stream_));
      EXPECT_CUDA(Link(stream_, side_));
      EXPECT_CUDA(Add(branch, data_, 1, side_));
      if (join_in_time) Link(side_, stream_);
      EXPECT_CUDA(Add(data_, branch, 10, stream_));
      EXPECT_CUDA(Link(side_, stream_));
    });
    EXPECT_CUDA(cudaGraphLaunch(graph, stream_));
    EXPECT_CUDA(cudaStreamSynchronize(stream_));
    EXPECT_EQ(Peek(data_), join_in_time ? 12 : 10);
  }
}

TEST_F(Graphs, FaultOnMemoryFreedSinceTheCapture) {
  void* memory = nullptr;
  EXPECT_CUDA(cudaMalloc(&memory, 4));
  cudaGraphExec_t fill = NewGraph(stream_, [&] { cudaMemsetAsync(memory, 0, 4, stream_); });
  cudaGraphExec_t kernel = NewGraph(stream_, [&] { Set(static_cast<int*>(memory), 0, stream_); });
  EXPECT_CUDA(cudaFree(memory));
  NewDevice();
  EXPECT_CUDA(cudaGraphLaunch(fill, stream_));
  ExpectFault(cudaErrorIllegalAddress, "was freed");
  EXPECT_CUDA(cudaGraphLaunch(kernel, stream_));
  ExpectFault(cudaErrorIllegalAddress, "SetKernel");

  EXPECT_CUDA(cudaSetDevice(1));
  EXPECT_DEATH(cudaGraphLaunch(fill, nullptr), "captured on another device");
}

TEST_F(Graphs, AreInvalidatedBySynchronisingQueryingAllocatingAndPageableCopies) {
  int pageable = 0;
  void* pinned = nullptr;
  cudaGraphExec_t other = NewGraph(stream_, [] {});
  const std::function<cudaError_t()> calls[] = {
      [&] { return cudaStreamSynchronize(stream_); },
      [&] { return cudaStreamQuery(stream_); },
      [&] { return cudaStreamSynchronize(side_); },
      [&] { return cudaEventQuery(event_); },
      [&] { return cudaEventSynchronize(event_); },
      cudaDeviceSynchronize,
      Allocate,
      [&] { return cudaFree(data_); },
      [&] { return cudaMallocHost(&pinned, 4); },
      [&] { return cudaMemcpyAsync(data_, &pageable, 4, cudaMemcpyHostToDevice, stream_); },
      [&] { return cudaMemcpyAsync(&pageable, data_, 4, cudaMemcpyDeviceToHost, stream_); },
      [&] { return cudaGraphLaunch(other, stream_); }};
  for (const auto& call : calls) {
    EXPECT_EQ(During(call), cudaErrorStreamCaptureUnsupported) << "call " << &call - calls;
  }
}

TEST_F(Graphs, StayInvalidUntilTheCaptureEnds) {
  const auto status = [&] {
    cudaStreamCaptureStatus found = {};
    EXPECT_CUDA(cudaStreamIsCapturing(stream_, &found));
    return found;
  };
  EXPECT_CUDA(cudaStreamBeginCapture(stream_, kThreadLocal));
  EXPECT_EQ(status(), cudaStreamCaptureStatusActive);
  EXPECT_NE(Allocate(), cudaSuccess);
  EXPECT_EQ(status(), cudaStreamCaptureStatusInvalidated);
  EXPECT_EQ(Set(data_, 1, stream_), cudaErrorStreamCaptureInvalidated);
  EXPECT_EQ(cudaEventRecord(event_, stream_), cudaErrorStreamCaptureInvalidated);
  EXPECT_EQ(End(stream_), cudaErrorStreamCaptureInvalidated);
  EXPECT_EQ(status(), cudaStreamCaptureStatusNone);
  EXPECT_CUDA(Set(data_, 1, stream_));
}

TEST_F(Graphs, TheModesDecideWhoMayAllocate) {
  const auto elsewhere = [] { return InAnotherThread(Allocate); };
  const auto relaxed = [] {
    cudaStreamCaptureMode mode = kRelaxed;
    EXPECT_CUDA(cudaThreadExchangeStreamCaptureMode(&mode));
    EXPECT_EQ(mode, kGlobal);
    const cudaError_t status = Allocate();
    EXPECT_CUDA(cudaThreadExchangeStreamCaptureMode(&mode));
    return status;
  };
  EXPECT_EQ(During(Allocate, kGlobal), cudaErrorStreamCaptureUnsupported);
  EXPECT_EQ(During(elsewhere, kGlobal), cudaErrorStreamCaptureUnsupported);
  EXPECT_CUDA(During(elsewhere, kThreadLocal));
  EXPECT_CUDA(During(Allocate, kRelaxed));
  EXPECT_CUDA(During(relaxed, kGlobal));
  EXPECT_EQ(During([] { return InAnotherThread(cudaDeviceSynchronize); }, kRelaxed),
            cudaErrorStreamCaptureUnsupported);
}

TEST_F(Graphs, AreInvalidatedByStreamZero) {
  int host = 0;
  const auto launch = [&] { return Set(data_, 1); };
  const auto elsewhere = [&] { return InAnotherThread(launch); };
  EXPECT_EQ(During(launch), cudaErrorStreamCaptureImplicit);
  EXPECT_EQ(During([&] { return cudaMemcpy(&host, data_, 4, cudaMemcpyDeviceToHost); }),
            cudaErrorStreamCaptureImplicit);
  EXPECT_EQ(During([&] { return Link(stream_, nullptr); }), cudaErrorStreamCaptureImplicit);
  EXPECT_CUDA(During(elsewhere));
  stream_ = NewStream(cudaStreamDefault);
  EXPECT_EQ(During(elsewhere), cudaErrorStreamCaptureImplicit);
  EXPECT_EQ(cudaStreamBeginCapture(nullptr, kGlobal), cudaErrorStreamCaptureUnsupported);
}

TEST_F(Graphs, AForkMustRejoin) {
  EXPECT_CUDA(cudaStreamBeginCapture(stream_, kThreadLocal));
  EXPECT_CUDA(Link(stream_, side_));
  EXPECT_CUDA(Set(data_, 1, side_));
  EXPECT_CUDA(Link(side_, stream_));
  EXPECT_CUDA(Set(data_, 2, side_));
  EXPECT_EQ(End(stream_), cudaErrorStreamCaptureUnjoined);
  EXPECT_CUDA(cudaStreamSynchronize(side_));
  EXPECT_EQ(Peek(data_), 0);
}

TEST_F(Graphs, EventsDoNotCrossTheEdgeOfACapture) {
  EXPECT_CUDA(During([&] { return cudaStreamWaitEvent(stream_, event_, 0); }));  // Never recorded.
  EXPECT_EQ(During([&] { return Link(side_, stream_); }), cudaErrorStreamCaptureIsolation);

  EXPECT_CUDA(cudaStreamBeginCapture(side_, kThreadLocal));
  EXPECT_EQ(During([&] { return Link(side_, stream_); }), cudaErrorStreamCaptureMerge);
  EXPECT_EQ(End(side_), cudaErrorStreamCaptureInvalidated);

  EXPECT_CUDA(During([&] { return cudaEventRecord(event_, stream_); }));
  EXPECT_EQ(cudaEventSynchronize(event_), cudaErrorCapturedEvent);
  EXPECT_EQ(cudaStreamWaitEvent(side_, event_, 0), cudaErrorCapturedEvent);
  EXPECT_CUDA(Link(stream_, side_));
}

TEST_F(Graphs, ACaptureEndsWhereItBegan) {
  EXPECT_EQ(End(stream_), cudaErrorIllegalState);
  EXPECT_EQ(During([&] { return Link(stream_, side_), End(side_); }),
            cudaErrorStreamCaptureUnmatched);
  EXPECT_EQ(During([&] { return InAnotherThread([&] { return End(stream_); }); }),
            cudaErrorStreamCaptureWrongThread);

  EXPECT_CUDA(cudaStreamBeginCapture(stream_, kRelaxed));
  EXPECT_EQ(cudaStreamBeginCapture(stream_, kRelaxed), cudaErrorIllegalState);
  EXPECT_DEATH(cudaStreamDestroy(stream_), "the stream is capturing");
  EXPECT_CUDA(InAnotherThread([&] { return End(stream_); }));
}

}  // namespace
}  // namespace kimi::emulator
