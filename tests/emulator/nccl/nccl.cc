// The stand-in for libnccl: non-blocking communicators, groups, and the calls that move data.
//
// What the real library refuses is refused with its result. What it would answer with a hang or
// with undefined behaviour aborts. Every call that may return ncclInProgress does. A rank that has
// left is never noticed, as over NVLink, so its peers wait until they abort.

#include <nccl.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <random>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "emulator/diagnostics.h"
#include "emulator/nccl/exchange.h"

namespace kimi::emulator::nccl {
namespace {

constexpr std::string_view kIdPrefix = "/kimi-emulate-nccl-";

struct Comm {
  Comm(std::string name, int rank, int size, int gpu)
      : mesh(std::move(name), rank, size, gpu), device(gpu) {}

  Mesh mesh;
  const int device;
  const std::chrono::steady_clock::time_point created = std::chrono::steady_clock::now();

  // Of the one thread that uses it at a time.
  ncclResult_t state = ncclInProgress;
  bool polled = false;  // Since it has been in progress.
  bool joined = false;

  std::atomic<std::thread::id> driver;  // The last to queue anything.
  std::atomic<bool> aborted = false;
  std::atomic<int> awaited_rank = -1;
  std::optional<Exchange> running;  // Under the runtime's lock.
};

// Never destroyed, since static destructors call NCCL. A handle is never given out twice.
struct Comms {
  std::mutex mutex;
  std::map<ncclComm_t, std::shared_ptr<Comm>> live;
  std::uintptr_t last = 0;
};

Comms& AllComms() {
  static Comms* const comms = new Comms;
  return *comms;
}

std::shared_ptr<Comm> Find(const char* call, ncclComm_t handle) {
  const std::lock_guard lock(AllComms().mutex);
  const auto found = AllComms().live.find(handle);
  if (found == AllComms().live.end()) {
    AbortOnMisuse(call, "the communicator was aborted, or never created");
  }
  return found->second;
}

int CurrentDevice() {
  int device = 0;
  cudaGetDevice(&device);
  return device;
}

// One communicator's part of a group.
struct Batch {
  std::shared_ptr<Comm> comm;
  cudaStream_t stream;
  std::vector<Call> calls;
};

thread_local int group_depth = 0;
thread_local std::vector<Batch> group;
thread_local std::array<char, 256> last_error = {};

ncclResult_t Refuse(const char* call, ncclResult_t result, const std::string& why) {
  Print(std::string(call) + " fails with " + ncclGetErrorString(result), why);
  last_error = {};
  why.copy(last_error.data(), last_error.size() - 1);
  return result;
}

ncclResult_t PollJoining(Comm& comm) {
  constexpr const char* kCall = "ncclCommInitRankConfig";
  const Mesh& mesh = comm.mesh;
  comm.awaited_rank = mesh.MissingRank().value_or(-1);
  if (comm.awaited_rank >= 0) {
    library::PauseForRank(kCall, comm.awaited_rank, comm.created);
    return ncclInProgress;
  }
  for (int a = 0; a < mesh.size(); ++a) {
    for (int b = a + 1; b < mesh.size(); ++b) {
      if (mesh.DeviceOf(a) != mesh.DeviceOf(b)) continue;
      return Refuse(kCall, ncclInvalidUsage,
                    "ranks " + std::to_string(a) + " and " + std::to_string(b) +
                        " are both on device " + std::to_string(mesh.DeviceOf(a)));
    }
  }
  comm.joined = true;
  return ncclSuccess;
}

library::Progress Step(Comm& comm, const std::vector<Call>& calls,
                       const library::KernelMemory& memory) {
  if (comm.aborted) {
    for (const Call& call : calls) {
      const std::vector garbage(call.output_bytes(), std::byte{0xFF});
      if (!garbage.empty()) memory.write(call.output, garbage.data(), garbage.size());
    }
    return {};
  }
  if (!comm.running) comm.running.emplace(comm.mesh, calls, memory);
  const library::Progress progress = comm.running->Step(memory);
  comm.awaited_rank = progress.awaited_rank.value_or(-1);
  if (!progress.awaited_rank) comm.running.reset();
  return progress;
}

// A call that is not grouped may wait for the other ranks, and so for the thread that makes it.
void RequireGrouped(const Batch& batch, const std::vector<Batch>& batches) {
  const std::lock_guard lock(AllComms().mutex);
  for (const auto& entry : AllComms().live) {
    const std::shared_ptr<Comm>& other = entry.second;
    if (other->driver == std::this_thread::get_id() &&
        other->mesh.name() == batch.comm->mesh.name() &&
        std::ranges::find(batches, other, &Batch::comm) == batches.end() &&
        library::HasQueuedCollectives(other.get())) {
      AbortOnMisuse(batch.calls.front().signature.name(),
                    "a thread that drives several ranks must group its calls");
    }
  }
}

// The batch's device is current.
ncclResult_t Launch(Batch& batch) {
  Comm& comm = *batch.comm;
  CheckBuffers(batch.calls, comm.device);
  cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
  cudaStreamIsCapturing(batch.stream, &capture);
  std::vector<std::string> names;
  for (Call& call : batch.calls) {
    call.signature.captured = capture != cudaStreamCaptureStatusNone;
    names.emplace_back(call.signature.name());
  }
  comm.driver = std::this_thread::get_id();
  comm.polled = false;
  const cudaError_t error = library::LaunchCollectives(
      &comm, std::move(names), batch.stream, [batch](const library::KernelMemory& memory) {
        return Step(*batch.comm, batch.calls, memory);
      });
  if (error != cudaSuccess) {
    return comm.state = Refuse(batch.calls.front().signature.name(), ncclUnhandledCudaError,
                               cudaGetErrorString(error));
  }
  library::HoldStream(&comm, batch.stream);
  return comm.state = ncclInProgress;
}

ncclResult_t LaunchGroup() {
  std::vector<Batch> batches = std::exchange(group, {});
  const int device = CurrentDevice();
  ncclResult_t result = ncclSuccess;
  for (Batch& batch : batches) {
    RequireGrouped(batch, batches);
    cudaSetDevice(batch.comm->device);
    if (result == ncclSuccess || result == ncclInProgress) result = Launch(batch);
  }
  cudaSetDevice(device);
  return result;
}

ncclResult_t Add(const Signature& signature, const void* input, void* output, ncclComm_t handle,
                 cudaStream_t stream, std::optional<int> peer = {}) {
  const char* name = signature.name();
  const std::shared_ptr<Comm> comm = Find(name, handle);
  const Mesh& mesh = comm->mesh;
  if (comm->state == ncclInProgress) {
    AbortOnMisuse(name, "an earlier call returned ncclInProgress, and was not polled to its end");
  }
  if (comm->state != ncclSuccess) AbortOnMisuse(name, "the communicator has failed");
  if (const int device = CurrentDevice(); device != comm->device) {
    AbortOnMisuse(name, "the communicator belongs to device " + std::to_string(comm->device) +
                            ", but device " + std::to_string(device) + " is current");
  }
  if (const int other = peer.value_or(signature.root); other < 0 || other >= mesh.size()) {
    return Refuse(name, ncclInvalidArgument, "there is no rank " + std::to_string(other));
  }
  if (signature.type >= ncclNumTypes) return Refuse(name, ncclInvalidArgument, "unknown type");
  if (peer == mesh.rank()) AbortAsUnimplemented(std::string(name) + " with the rank itself");
  if (signature.count == 0) return ncclSuccess;

  auto batch = std::ranges::find(group, comm, &Batch::comm);
  if (batch == group.end()) batch = group.insert(batch, {comm, stream, {}});
  if (batch->stream != stream) AbortAsUnimplemented("a group with two streams for one rank");
  batch->calls.push_back({signature, input, output, mesh.rank(), mesh.size(), peer.value_or(-1)});
  return group_depth > 0 ? ncclSuccess : LaunchGroup();
}

Signature SumOf(Kind kind, ncclDataType_t type, std::size_t count, ncclRedOp_t op) {
  if (op != ncclSum || (type != ncclFloat && type != ncclBfloat16)) {
    AbortAsUnimplemented("a reduction other than a sum of float32 or bf16");
  }
  return {kind, type, count};
}

}  // namespace

extern "C" {

const char* ncclGetErrorString(ncclResult_t result) {
  constexpr std::array kTexts = {"no error",
                                 "unhandled cuda error",
                                 "unhandled system error",
                                 "internal error",
                                 "invalid argument",
                                 "invalid usage",
                                 "remote process exited or there was a network error",
                                 "NCCL operation in progress"};
  return result < kTexts.size() ? kTexts[result] : "unknown result code";
}

const char* ncclGetLastError(ncclComm_t /*comm*/) { return last_error.data(); }

ncclResult_t ncclGetUniqueId(ncclUniqueId* uniqueId) {
  std::random_device random;
  std::string name(kIdPrefix);
  for (int word = 0; word < 4; ++word) name += std::to_string(random());
  *uniqueId = {};
  name.copy(uniqueId->internal, sizeof(uniqueId->internal) - 1);
  return ncclSuccess;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t* comm, int nranks, ncclUniqueId commId, int rank,
                                    ncclConfig_t* config) {
  constexpr ncclConfig_t kFresh = NCCL_CONFIG_INITIALIZER;
  if (config != nullptr && config->magic != kFresh.magic) {
    return Refuse(__func__, ncclInvalidArgument, "the configuration was not initialised");
  }
  if (config == nullptr || config->blocking != 0) AbortAsUnimplemented("a blocking communicator");
  if (nranks > Mesh::kMaxRanks) AbortAsUnimplemented("a communicator of so many ranks");
  if (rank < 0 || rank >= nranks) {
    return Refuse(__func__, ncclInvalidArgument, "there is no rank " + std::to_string(rank));
  }
  std::string name(commId.internal, std::ranges::find(commId.internal, '\0'));
  if (!name.starts_with(kIdPrefix)) {
    return Refuse(__func__, ncclInvalidArgument, "the id is not from ncclGetUniqueId");
  }
  if (const cudaError_t error = library::OpenCommunicator(); error != cudaSuccess) {
    return Refuse(__func__, ncclUnhandledCudaError, cudaGetErrorString(error));
  }
  auto created = std::make_shared<Comm>(std::move(name), rank, nranks, CurrentDevice());
  const std::lock_guard lock(AllComms().mutex);
  // NOLINTNEXTLINE(performance-no-int-to-ptr): a handle is never dereferenced.
  *comm = reinterpret_cast<ncclComm_t>(++AllComms().last);
  AllComms().live[*comm] = std::move(created);
  return ncclInProgress;
}

// One look is never enough.
ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t* asyncError) {
  const std::shared_ptr<Comm> polled = Find(__func__, comm);
  if (polled->state == ncclInProgress && std::exchange(polled->polled, true)) {
    library::ReleaseStream(polled.get());
    polled->state = polled->joined ? ncclSuccess : PollJoining(*polled);
  }
  *asyncError = polled->state;
  return ncclSuccess;
}

// What is queued ends at once, and leaves garbage.
ncclResult_t ncclCommAbort(ncclComm_t comm) {
  const std::shared_ptr<Comm> ended = Find(__func__, comm);
  {
    const std::lock_guard lock(AllComms().mutex);
    AllComms().live.erase(comm);
  }
  if (const int rank = ended->awaited_rank; rank >= 0) {
    Print(__func__, "rank " + std::to_string(ended->mesh.rank()) + " was waiting for rank " +
                        std::to_string(rank));
  }
  ended->aborted = true;
  library::ReleaseStream(ended.get());
  const cudaError_t error = library::CloseCommunicator(ended.get(), ended->device);
  return error == cudaSuccess ? ncclSuccess : ncclUnhandledCudaError;
}

ncclResult_t ncclGroupStart() {
  ++group_depth;
  return ncclSuccess;
}

ncclResult_t ncclGroupEnd() {
  if (group_depth == 0) return Refuse(__func__, ncclInvalidUsage, "no group was started");
  return --group_depth > 0 ? ncclSuccess : LaunchGroup();
}

ncclResult_t ncclAllReduce(const void* sendbuff, void* recvbuff, size_t count,
                           ncclDataType_t datatype, ncclRedOp_t op, ncclComm_t comm,
                           cudaStream_t stream) {
  return Add(SumOf(Kind::kAllReduce, datatype, count, op), sendbuff, recvbuff, comm, stream);
}

ncclResult_t ncclReduceScatter(const void* sendbuff, void* recvbuff, size_t recvcount,
                               ncclDataType_t datatype, ncclRedOp_t op, ncclComm_t comm,
                               cudaStream_t stream) {
  return Add(SumOf(Kind::kReduceScatter, datatype, recvcount, op), sendbuff, recvbuff, comm,
             stream);
}

ncclResult_t ncclAllGather(const void* sendbuff, void* recvbuff, size_t sendcount,
                           ncclDataType_t datatype, ncclComm_t comm, cudaStream_t stream) {
  return Add({Kind::kAllGather, datatype, sendcount}, sendbuff, recvbuff, comm, stream);
}

ncclResult_t ncclBroadcast(const void* sendbuff, void* recvbuff, size_t count,
                           ncclDataType_t datatype, int root, ncclComm_t comm,
                           cudaStream_t stream) {
  return Add({Kind::kBroadcast, datatype, count, root}, sendbuff, recvbuff, comm, stream);
}

ncclResult_t ncclSend(const void* sendbuff, size_t count, ncclDataType_t datatype, int peer,
                      ncclComm_t comm, cudaStream_t stream) {
  return Add({Kind::kSend, datatype, count}, sendbuff, nullptr, comm, stream, peer);
}

ncclResult_t ncclRecv(void* recvbuff, size_t count, ncclDataType_t datatype, int peer,
                      ncclComm_t comm, cudaStream_t stream) {
  return Add({Kind::kRecv, datatype, count}, nullptr, recvbuff, comm, stream, peer);
}

}  // extern "C"
}  // namespace kimi::emulator::nccl
