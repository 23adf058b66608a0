#include <nccl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cstdlib>
#include <filesystem>
#include <string>
#include <thread>

#include "emulator/runtime_tests/fixture.h"

namespace kimi::emulator {
namespace {

using testing::ElementsAre;

ncclResult_t Settle(ncclComm_t comm) {
  ncclResult_t state = ncclInProgress;
  while (state == ncclInProgress) ncclCommGetAsyncError(comm, &state);
  return state;
}

// One thread drives two ranks, each with eight words of memory. A test that dies connects them in
// its own process, since a child shares their pipes.
class Nccl : public RuntimeTest {
 protected:
  void SetUp() override {
    RuntimeTest::SetUp();
    if (IsSkipped()) return;
    ncclGetUniqueId(&id_);
    for (const int rank : {1, 0}) {
      EXPECT_CUDA(cudaSetDevice(rank));
      streams_[rank] = NewStream();
      data_[rank] = NewDevice(8);
      for (int i = 0; i < 8; ++i) Put(rank, i, 10 * rank + i);
    }
  }

  void TearDown() override {
    for (ncclComm_t comm : comms_) {
      if (comm != nullptr) ncclCommAbort(comm);
    }
    if (!IsSkipped()) {
      EXPECT_FALSE(FileExists());
    }
    RuntimeTest::TearDown();
  }

  bool FileExists() const {
    return std::filesystem::exists(std::string("/dev/shm") + id_.internal);
  }

  void Start(int rank, int device, int size = 2) {
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    EXPECT_CUDA(cudaSetDevice(device));
    EXPECT_EQ(ncclCommInitRankConfig(&comms_[rank], size, id_, rank, &config), ncclInProgress);
  }

  void Connect() {
    for (const int rank : {1, 0}) Start(rank, rank);
    for (ncclComm_t comm : comms_) EXPECT_EQ(Settle(comm), ncclSuccess);
  }

  void Group(const std::function<void(int rank)>& calls) {
    ncclGroupStart();
    for (const int rank : {1, 0}) {
      EXPECT_CUDA(cudaSetDevice(rank));
      calls(rank);
    }
    EXPECT_EQ(ncclGroupEnd(), ncclInProgress);
    for (ncclComm_t comm : comms_) EXPECT_EQ(Settle(comm), ncclSuccess);
  }

  void Finish() {
    for (cudaStream_t stream : streams_) EXPECT_CUDA(cudaStreamSynchronize(stream));
  }

  void Run(const std::function<void(int rank)>& calls) {
    Connect();
    Group(calls);
    Finish();
  }

  // The words are tiny floats, whose sums are those of the integers.
  ncclResult_t Sum(int rank, int count = 1, int from = 0, int to = 0) {
    return ncclAllReduce(data_[rank] + from, data_[rank] + to, count, ncclFloat, ncclSum,
                         comms_[rank], streams_[rank]);
  }

  void SumAlone() {
    Connect();
    EXPECT_EQ(Sum(0), ncclInProgress);
    EXPECT_EQ(Settle(comms_[0]), ncclSuccess);
  }

  cudaGraphExec_t CaptureSum(int rank) {
    EXPECT_CUDA(cudaSetDevice(rank));
    cudaGraph_t graph = nullptr;
    cudaGraphExec_t executable = nullptr;
    EXPECT_CUDA(cudaStreamBeginCapture(streams_[rank], cudaStreamCaptureModeThreadLocal));
    Sum(rank);
    Settle(comms_[rank]);
    EXPECT_CUDA(cudaStreamEndCapture(streams_[rank], &graph));
    EXPECT_CUDA(cudaGraphInstantiate(&executable, graph, 0));
    EXPECT_CUDA(cudaGraphDestroy(graph));
    return executable;
  }

  void Put(int rank, int at, int value) {
    EXPECT_CUDA(cudaMemcpyAsync(data_[rank] + at, &value, sizeof(value), cudaMemcpyDefault,
                                streams_[rank]));
    EXPECT_CUDA(cudaStreamSynchronize(streams_[rank]));
  }

  // The first four words. Runs nothing that is queued.
  std::array<int, 4> Words(int rank) {
    EXPECT_CUDA(cudaSetDevice(rank));
    const int* data = data_[rank];
    return {Peek(data), Peek(data + 1), Peek(data + 2), Peek(data + 3)};
  }

  ncclUniqueId id_{};
  std::array<ncclComm_t, 2> comms_{};
  std::array<cudaStream_t, 2> streams_{};
  std::array<int*, 2> data_{};
};

TEST_F(Nccl, SumsOnlyWhenSomethingWaits) {
  Connect();
  EXPECT_FALSE(FileExists());
  Group([&](int rank) { Sum(rank, 2); });
  EXPECT_THAT(Words(0), ElementsAre(0, 1, 2, 3));
  Finish();
  for (const int rank : {0, 1})
    EXPECT_THAT(Words(rank), ElementsAre(10, 12, testing::_, 10 * rank + 3));
  const Statistics statistics = control().GetStatistics();
  EXPECT_EQ(statistics.direct_collectives, 2);
  EXPECT_EQ(statistics.collectives.at("ncclAllReduce"), 2);
}

TEST_F(Nccl, GathersAndScattersInPlace) {
  Run([&](int rank) {
    int* data = data_[rank];
    ncclAllGather(data + rank, data, 1, ncclInt, comms_[rank], streams_[rank]);
    ncclReduceScatter(data + 2, data + 2 + rank, 1, ncclFloat, ncclSum, comms_[rank],
                      streams_[rank]);
  });
  EXPECT_THAT(Words(0), ElementsAre(0, 11, 14, 3));
  EXPECT_THAT(Words(1), ElementsAre(0, 11, 12, 16));
}

TEST_F(Nccl, BroadcastsAndPairsSendsWithReceives) {
  Run([&](int rank) {
    ncclSend(data_[rank] + 4, 1, ncclInt, 1 - rank, comms_[rank], streams_[rank]);
    ncclRecv(data_[rank], 1, ncclInt, 1 - rank, comms_[rank], streams_[rank]);
    ncclBroadcast(data_[rank] + 5, data_[rank] + 1, 1, ncclInt, 1, comms_[rank], streams_[rank]);
  });
  EXPECT_THAT(Words(0), ElementsAre(14, 15, 2, 3));
  EXPECT_THAT(Words(1), ElementsAre(4, 15, 12, 13));
}

TEST_F(Nccl, RoundsASumOfBf16) {
  Put(0, 0, 0x4380);  // 256
  Put(1, 0, 0x3FC0);  // 1.5
  Run([&](int rank) {
    ncclAllReduce(data_[rank], data_[rank], 1, ncclBfloat16, ncclSum, comms_[rank], streams_[rank]);
  });
  EXPECT_EQ(Words(0)[0], 0x4381);  // 258
}

TEST_F(Nccl, ReplaysFromGraphs) {
  Connect();
  const std::array graphs = {CaptureSum(0), CaptureSum(1)};
  for (const int rank : {0, 0, 1, 1}) {
    EXPECT_CUDA(cudaSetDevice(rank));
    EXPECT_CUDA(cudaGraphLaunch(graphs[rank], streams_[rank]));
  }
  Finish();
  EXPECT_EQ(Words(0)[0], 20);
  EXPECT_EQ(control().GetStatistics().replayed_collectives, 4);
  EXPECT_EQ(control().GetStatistics().direct_collectives, 0);
  EXPECT_DEATH(ncclCommAbort(comms_[0]), "a graph still holds the communicator");
  for (cudaGraphExec_t graph : graphs) EXPECT_CUDA(cudaGraphExecDestroy(graph));
}

TEST_F(Nccl, MeetsAnotherProcess) {
  const pid_t child = fork();
  ASSERT_GE(child, 0);
  const int rank = child == 0 ? 1 : 0;
  Start(rank, rank);
  Settle(comms_[rank]);
  Sum(rank);
  Settle(comms_[rank]);
  EXPECT_CUDA(cudaStreamSynchronize(streams_[rank]));
  if (child == 0) std::_Exit(Words(rank)[0]);
  EXPECT_EQ(Words(rank)[0], 10);
  int status = 0;
  waitpid(child, &status, 0);
  EXPECT_EQ(WEXITSTATUS(status), 10);
}

TEST_F(Nccl, RunsTheKernelsOfRanksSideBySide) {
  Connect();
  int* const flags = NewPinned(3);
  flags[0] = flags[1] = 0;
  std::thread other([&] {
    EXPECT_CUDA(cudaSetDevice(1));
    EXPECT_CUDA(Launch({.stream = streams_[1]}, kernels_.handshake, flags));
    EXPECT_CUDA(cudaStreamSynchronize(streams_[1]));
  });
  while (std::atomic_ref(flags[0]) == 0) std::this_thread::yield();
  EXPECT_CUDA(Set(data_[0], 7, streams_[0]));
  EXPECT_CUDA(cudaStreamSynchronize(streams_[0]));
  std::atomic_ref(flags[1]).store(Words(0)[0]);
  other.join();
  EXPECT_EQ(flags[2], 7);
}

TEST_F(Nccl, AStuckCollectiveEndsOnlyWithAnAbort) {
  SumAlone();
  for (int i = 0; i < 10; ++i) EXPECT_EQ(cudaStreamQuery(streams_[0]), cudaErrorNotReady);
  EXPECT_EQ(ncclCommAbort(std::exchange(comms_[0], nullptr)), ncclSuccess);
  EXPECT_CUDA(cudaStreamQuery(streams_[0]));
  EXPECT_EQ(Words(0)[0], kUnwritten);
}

TEST_F(Nccl, ReportsAMissingRank) {
  const auto stuck = [&] {
    control().SetStallLimits({.blocking_seconds = 0.01, .polling_seconds = 0.01});
    SumAlone();
  };
  const char* const blocks = "blocks behind ncclAllReduce, which rank 1 has not joined";
  int pageable = 0;
  EXPECT_DEATH((stuck(), Finish()), blocks);
  EXPECT_DEATH((stuck(), cudaFree(data_[0])), blocks);
  EXPECT_DEATH((stuck(), cudaMemcpyAsync(&pageable, data_[0], 4, cudaMemcpyDefault, streams_[0])),
               blocks);
  const auto poll = [&] {
    while (cudaStreamQuery(streams_[0]) == cudaErrorNotReady) continue;
  };
  EXPECT_DEATH((stuck(), poll()), "never gives up on ncclAllReduce");
}

TEST_F(Nccl, RemovesItsFileIfARankNeverComes) {
  Start(0, 0);
  EXPECT_TRUE(FileExists());
  EXPECT_DEATH((control().SetStallLimits({.polling_seconds = 0.01}), Settle(comms_[0])),
               "never gives up on ncclCommInitRankConfig, which rank 1");
}

TEST_F(Nccl, RefusesTwoRanksOnOneGpu) {
  for (const int rank : {0, 1}) Start(rank, 0);
  EXPECT_EQ(Settle(comms_[0]), ncclInvalidUsage);
  EXPECT_STREQ(ncclGetLastError(nullptr), "ranks 0 and 1 are both on device 0");
  EXPECT_DEATH(Sum(0), "the communicator has failed");
}

TEST_F(Nccl, ReportsRanksThatDisagree) {
  EXPECT_DEATH((Start(0, 0), Start(1, 1, 3)), "one rank counts 2 ranks, and another 3");
  EXPECT_DEATH((Start(0, 0), Start(0, 1)), "rank 0 has come twice");
  EXPECT_DEATH(Run([&](int rank) { Sum(rank, 1 + rank); }), "disagree.*of 2 elements");
  const auto broadcast = [&](int rank, ncclDataType_t type, int root) {
    return ncclBroadcast(data_[rank], data_[rank], 1, type, root, comms_[rank], streams_[rank]);
  };
  EXPECT_DEATH(Run([&](int rank) { broadcast(rank, ncclInt, rank); }), "disagree.*from rank 1");
  EXPECT_DEATH(Run([&](int rank) { broadcast(rank, rank == 0 ? ncclInt : ncclFloat, 0); }),
               "disagree.*of type 7");
  EXPECT_DEATH(Run([&](int rank) { rank == 0 ? Sum(0) : broadcast(1, ncclFloat, 0); }),
               "disagree.*ncclBroadcast");
  const auto send = [&](int rank) {
    ncclSend(data_[rank], 1, ncclInt, 1 - rank, comms_[rank], streams_[rank]);
  };
  EXPECT_DEATH(Run(send), "disagree.*ncclSend.*ncclSend");
  const auto capture_on_one = [&] {
    Connect();
    cudaGraphExec_t graph = CaptureSum(1);
    cudaSetDevice(0);
    Sum(0);
    Settle(comms_[0]);
    cudaSetDevice(1);
    cudaGraphLaunch(graph, streams_[1]);
    Finish();
  };
  EXPECT_DEATH(capture_on_one(), "disagree.*a captured ncclAllReduce");
}

TEST_F(Nccl, ChecksBuffers) {
  EXPECT_DEATH(Run([&](int rank) { Sum(rank, 2, 0, 1); }), "overlap, but not as in place");
  const auto gather = [&](int rank) {
    ncclAllGather(data_[rank], data_[rank], 1, ncclInt, comms_[rank], streams_[rank]);
  };
  EXPECT_DEATH(Run(gather), "overlap, but not as in place");
  EXPECT_DEATH(Run([&](int rank) { Sum(rank), Sum(rank, 1, 0, 1); }), "another call in the group");
  EXPECT_DEATH(Run([&](int rank) { Sum(rank, 9); }), "not within one allocation");
  std::swap(data_[0], data_[1]);
  EXPECT_DEATH(Run([&](int rank) { Sum(rank); }), "of the communicator's device");
}

TEST_F(Nccl, ChecksTheOrderOfCalls) {
  EXPECT_DEATH((Connect(), Sum(1)), "belongs to device 1, but device 0 is current");
  EXPECT_DEATH((Start(1, 1), Start(0, 0), Sum(0)), "ncclInProgress");
  EXPECT_DEATH((Connect(), Sum(0), Sum(0)), "ncclAllReduce: .*ncclInProgress");
  EXPECT_DEATH((Connect(), Sum(0), cudaStreamQuery(streams_[0])),
               "cudaStreamQuery: .*ncclInProgress");
  EXPECT_DEATH((SumAlone(), cudaSetDevice(1), Sum(1)), "must group its calls");
  EXPECT_DEATH((Connect(), ncclCommAbort(comms_[0]), Sum(0)), "was aborted");
  EXPECT_DEATH((Connect(), ncclCommDestroy(comms_[0])), "not implemented: ncclCommDestroy");
  EXPECT_EQ(ncclGroupEnd(), ncclInvalidUsage);
}

}  // namespace
}  // namespace kimi::emulator
