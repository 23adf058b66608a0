#include "cuda/cuda_backend.h"

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "backend/cuda_sizes.h"
#include "backend/cuda_thresholds.h"
#include "cuda/collectives.h"
#include "cuda/courier.h"
#include "cuda/executor.h"
#include "cuda/graphs.h"
#include "cuda/kernels/rows.h"
#include "cuda/kernels/squares.h"
#include "cuda/placement.h"
#include "cuda/vision.h"

namespace kimi::cuda {
namespace {

// Operations on few rows are collected until a copy or a fence needs their results, so that the
// whole stretch can be one graph. Larger ones are launched as they come.
class CudaBackend final : public Backend, HostLink, Tallier {
 public:
  CudaBackend(Stream stream, Precision precision)
      : gpu_(stream.gpu().ordinal), parts_(new Parts(std::move(stream), precision)) {}

  ~CudaBackend() override {
    const GpuScope scope(gpu_);
    parts_->stream.Wait();
    parts_.reset();
  }

  Status Start() { return parts_->placer.Reserve(); }

  Status Reserve(const ModelSpec& spec, Index max_rows) override {
    return Now([&] { return parts_->executor.Reserve(spec, max_rows); });
  }

  Result<Buffer> Allocate(Index bytes, std::string_view purpose) override {
    return Now([&] { return AllocateDevice(bytes, purpose); });
  }

  Index PlacedBytes(const Matrix& stored) const override { return cuda::PlacedBytes(stored); }

  Matrix Place(const Matrix& stored, void* memory) override {
    Matrix placed;
    InOrder([&] { placed = parts_->placer.Place(stored, memory); });
    return placed;
  }

  Status BindExperts(const ExpertStore& store, Index layer) override {
    KIMI_RETURN_IF_ERROR(Fence());
    return Now([&] {
      parts_->graphs.Clear();
      return parts_->executor.experts().Bind(store, layer);
    });
  }

  Result<std::unique_ptr<VisionPass>> BeginVision(const VisionWork& work) override {
    return Now([&]() -> Result<std::unique_ptr<VisionPass>> {
      auto pass = std::make_unique<QueuedVision>(*this, work);
      KIMI_RETURN_IF_ERROR(pass->Reserve());
      return std::unique_ptr<VisionPass>(std::move(pass));
    });
  }

  HostLink* host_link() override { return this; }
  Tallier* tallier() override { return this; }

  void Upload(void* device, const void* host, Index bytes) override {
    InOrder([&] {
      parts_->executor.BeginStep();
      parts_->stream.Copy(device, host, bytes);
    });
  }

  void Download(void* to, const void* device, Index bytes) override {
    InOrder([&] { parts_->stream.Copy(to, device, bytes); });
  }

  Status Fence() override {
    InOrder([] {});
    launched_since_pace_ = false;
    return Now([&] {
      if (parts_->courier) parts_->courier->Report({});
      Status outcome = parts_->stream.Synchronize();
      if (!parts_->collectives || parts_->collectives->loss().ok()) return outcome;
      parts_->stream.Fail(parts_->collectives->loss());  // So that no more work runs.
      return parts_->collectives->loss();
    });
  }

  void Pace() override {
    if (std::exchange(launched_since_pace_, false)) InOrder([&] { parts_->stream.Wait(); });
  }

  void Embed(const EmbedArgs& args) override { Queue(args); }
  void Gather(const GatherArgs& args) override { Queue(args); }
  void RmsNorm(const RmsNormArgs& args) override { Queue(args); }
  void MixStreams(const MixStreamsArgs& args) override { Queue(args); }
  void Gate(const GateArgs& args) override { Queue(args); }
  void Linear(const LinearArgs& args) override { Queue(args); }
  void MlaAppend(const MlaAppendArgs& args) override { Queue(args); }
  void MlaAttend(const MlaAttendArgs& args) override { Queue(args); }
  void IndexAppend(const IndexAppendArgs& args) override { Queue(args); }
  void SelectPositions(const SelectPositionsArgs& args) override { Queue(args); }
  void Kda(const KdaArgs& args) override { Queue(args); }
  void GqaAppend(const GqaAppendArgs& args) override { Queue(args); }
  void GqaAttend(const GqaAttendArgs& args) override { Queue(args); }
  void CopyRecords(const CopyRecordsArgs& args) override { Queue(args); }
  void Ffn(const FfnArgs& args) override { Queue(args); }
  void Route(const RouteArgs& args) override { Queue(args); }
  void GroupedExperts(const GroupedExpertsArgs& args) override { Queue(args); }
  void BestToken(const BestTokenArgs& args) override {
    InOrder([&] { parts_->executor.BestToken(args); });
  }

  // ---- HostLink

  Status Open(ParallelFor workers) override {
    return Now([&] {
      KIMI_ASSIGN_OR_RETURN(Stream own, Stream::Create(parts_->stream.gpu()));
      return parts_->courier.emplace(std::move(own), parts_->stream, std::move(workers)).Reserve();
    });
  }

  Result<Buffer> AllocatePinned(Index bytes, std::string_view purpose) override {
    return Now([&] { return cuda::AllocatePinned(bytes, purpose); });
  }

  Status ExpectExperts(const ExpertStore& stored, Index layer) override {
    KIMI_RETURN_IF_ERROR(Fence());
    return Now([&] {
      parts_->graphs.Clear();
      parts_->graphs.ExpectMore(3);  // Up to the router; the shared experts; the routed ones.
      parts_->executor.experts().Expect(stored, layer);
      return Status();
    });
  }

  void BeginDelivery() override {
    WithCourier([](Courier& courier) { courier.Begin(); });
  }

  void EndDelivery() override {
    WithCourier([](Courier& courier) { courier.End(); });
  }

  void Send(Index layer, Index expert, const FfnWeights& stored, void* memory) override {
    WithCourier([&](Courier& courier) {
      courier.Send(stored, memory, parts_->executor.experts().Entry(layer, expert));
    });
  }

  void Launch() override {
    InOrder([] {});
  }

  void Add(const float* x, Index rows, Index width, float* out) override {
    InOrder([&] {
      cuda::Launch(parts_->stream,
                   AddRows{x, static_cast<int>(rows), static_cast<int>(width), out});
    });
  }

  // ---- Tallier, whose operations are launched as they come, and are never part of a graph.

  void TallyRows(const TallyRowsArgs& args) override {
    const Activations x = Activations::Floats(args.x, args.width);
    InOrder([&] { cuda::Launch(parts_->stream, SquareRows{x, args.rows, args.width, args.sums}); });
  }

  void TallyChoices(const TallyChoicesArgs& args) override {
    const auto per_row = static_cast<int>(args.spec.experts_per_token);
    InOrder([&] {
      cuda::Launch(parts_->stream,
                   SquareChoices{Activations::Floats(args.x, args.width), args.routing.experts,
                                 static_cast<int>(args.rows) * per_row, per_row, args.width,
                                 args.experts, args.counts});
    });
  }

  void TallyAttention(const MlaAttendArgs& args, double* latents) override {
    InOrder([&] { parts_->executor.attention().Attend(args, latents); });
  }

  void TallyFfn(const FfnArgs& args, double* units) override {
    InOrder([&] {
      const Activations hidden = parts_->executor.products().Ffn(args, nullptr);
      cuda::Launch(parts_->stream, SquareRows{hidden, args.rows, args.weights.down.cols, units});
    });
  }

  void TallyExperts(const GroupedExpertsArgs& args, const ExpertSums& units) override {
    InOrder([&] { parts_->executor.experts().Run(args, units); });
  }

  // ---- For CudaCommunicator

  Status Connect(Channel& channel, const NcclOptions& options) {
    Status failure = Fence();
    if (parts_->collectives) {
      failure = {ErrorCode::kFailedPrecondition, "the backend has been connected before"};
    }
    const GpuScope scope(gpu_);
    KIMI_ASSIGN_OR_RETURN(Comms comms, Rendezvous(channel, options, failure));
    std::unique_ptr<PeerSums> peer_sums;
    if (options.peer_sums && HasStage(options.grid)) {
      KIMI_ASSIGN_OR_RETURN(peer_sums, PeerSums::Connect(parts_->stream, channel, options.grid));
    }
    parts_->executor.Connect(parts_->collectives.emplace(parts_->stream, channel, options,
                                                         std::move(comms), std::move(peer_sums)));
    return {};
  }

  void Disconnect() {
    if (std::exchange(collected_joint_, false)) {
      collected_.clear();
      Jointly([] { return Status(ErrorCode::kDeviceFailure, "a rank left in mid-step"); });
    }
    const GpuScope scope(gpu_);
    Close();
  }

  Status connection() const { return parts_->collectives->status(); }

  void Queue(const Operation& operation) {
    const Index rows = RowsOf(operation);
    if (rows == 0) return;
    if (rows > kGraphRows) {
      launched_since_pace_ = true;
      return AfterCollected([&] { parts_->executor.Run(operation); });
    }
    if (collected_.empty()) InOrder([] {});
    collected_.push_back(operation);
  }

  // For a sum or a join.
  void QueueJoint(const Operation& operation) {
    const Index rows = RowsOf(operation);
    if (rows == 0) return;
    if (!parts_->collectives->has_stage()) return Queue(operation);
    if (rows <= kGraphRows && parts_->collectives->in_graphs()) {
      Queue(operation);
      collected_joint_ = true;
      return;
    }
    InOrder([] {});
    Jointly([&] { return parts_->executor.Run(operation), Status(); });
  }

  void Pass(void (Collectives::*send_or_receive)(const Block&), const Block& block) {
    if (block.size() == 0) return;
    InOrder([] {});
    Jointly([&] { return (*parts_->collectives.*send_or_receive)(block), Status(); });
  }

 private:
  // All that must be destroyed with the GPU current.
  struct Parts {
    Parts(Stream own, Precision precision) : stream(std::move(own)), executor(stream, precision) {}

    Stream stream;
    std::optional<Collectives> collectives;
    Executor executor;
    Placer placer{stream};
    Graphs graphs{stream, executor};
    std::optional<Courier> courier;
  };

  // Its operations are launched as they come, and are never part of a graph.
  class QueuedVision final : public VisionPass {
   public:
    QueuedVision(CudaBackend& backend, const VisionWork& work)
        : backend_(backend),
          vision_(backend.parts_->stream, backend.parts_->executor.blas(),
                  backend.parts_->executor.precision(), work) {}

    Status Reserve() { return vision_.Reserve(); }

    void EmbedPatches(const EmbedPatchesArgs& args) override { Queue(args); }
    void StoreHeads(const StoreHeadsArgs& args) override { Queue(args); }
    void AttendPatches(const AttendPatchesArgs& args) override { Queue(args); }
    void Mlp(const MlpArgs& args) override { Queue(args); }
    void Normalize(const NormalizeArgs& args) override { Queue(args); }
    void MergePatches(const MergePatchesArgs& args) override { Queue(args); }

   private:
    template <typename Args>
    void Queue(const Args& args) {
      backend_.InOrder([&] { vision_.Run(args); });
    }

    CudaBackend& backend_;
    Vision vision_;
  };

  // Runs `work`, which returns a Status or a Result, with the GPU current.
  template <typename Work>
  std::invoke_result_t<Work> Now(const Work& work) const {
    return CatchAll([&]() -> std::invoke_result_t<Work> {
      const GpuScope scope(gpu_);
      KIMI_RETURN_IF_ERROR(ToStatus(scope.error(), "cannot use the GPU"));
      return work();
    });
  }

  // Runs `work`, which involves other ranks and returns a Status. Afterwards nothing that involves
  // them is in flight.
  template <typename Work>
  void Jointly(const Work& work) {
    parts_->stream.Fail(Now(work));
    if (parts_->collectives->Conclude().ok()) return;
    const GpuScope scope(gpu_);
    Close();
  }

  void Close() {
    parts_->graphs.Clear();
    parts_->collectives->Close();
  }

  // Runs `work` after the operations that were collected. The next fence reports any failure.
  template <typename Work>
  void AfterCollected(const Work& work) {
    if (std::exchange(collected_joint_, false)) {
      Jointly([&] {
        parts_->graphs.Run(collected_, /*joint=*/true);
        parts_->collectives->AwaitStage();
        return Status();
      });
      collected_.clear();
    }
    parts_->stream.Fail(Now([&] {
      parts_->graphs.Run(collected_);
      work();
      return Status();
    }));
    collected_.clear();
  }

  // Likewise for work that is not an operation, which therefore nothing can be fused with.
  template <typename Work>
  void InOrder(const Work& work) {
    AfterCollected([&] {
      parts_->executor.Flush();
      work();
    });
  }

  template <typename Work>
  void WithCourier(const Work& work) {
    InOrder([] {});
    Courier& courier = *parts_->courier;
    courier.Report(Now([&] { return work(courier), Status(); }));
  }

  int gpu_;
  std::unique_ptr<Parts> parts_;
  std::vector<Operation> collected_;
  bool collected_joint_ = false;  // Whether other ranks take part in any of them.
  bool launched_since_pace_ = false;
};

class CudaCommunicator final : public Communicator {
 public:
  explicit CudaCommunicator(CudaBackend& backend) : backend_(backend) {}
  CudaCommunicator(const CudaCommunicator&) = delete;
  CudaCommunicator& operator=(const CudaCommunicator&) = delete;

  ~CudaCommunicator() override {
    if (connected_) backend_.Disconnect();
  }

  Status Connect(Channel& channel, const NcclOptions& options) {
    KIMI_RETURN_IF_ERROR(backend_.Connect(channel, options));
    connected_ = true;
    return {};
  }

  void Sum(const SumArgs& args) override { backend_.QueueJoint(args); }
  void Join(const JoinArgs& args) override { backend_.QueueJoint(args); }
  void Send(const Block& block) override { backend_.Pass(&Collectives::Send, block); }
  void Receive(const Block& block) override { backend_.Pass(&Collectives::Receive, block); }
  void Zero(const ZeroArgs& args) override { backend_.Queue(args); }
  void KeepExperts(const KeepExpertsArgs& args) override {
    if (args.per_row > 0) backend_.Queue(args);
  }
  Status status() const override { return backend_.connection(); }

 private:
  CudaBackend& backend_;
  bool connected_ = false;
};

Status CheckKernelsRun(const Gpu& gpu) {
  const cudaError_t error = ProbeKernels();
  Status status = ToStatus(error, "cannot load kernels for the " + gpu.name);
  if (error != cudaErrorNoKernelImageForDevice && error != cudaErrorUnsupportedPtxVersion &&
      error != cudaErrorJitCompilerNotFound) {
    return status;
  }
  return {ErrorCode::kUnsupported,
          status.message() + "; build libkimi with CUDAARCHS=" + std::to_string(gpu.capability)};
}

}  // namespace

Result<std::unique_ptr<Backend>> CreateBackend(const BackendOptions& options) {
  KIMI_ASSIGN_OR_RETURN(const int count, CountGpus());
  if (options.gpu < 0 || options.gpu >= count) {
    return Status(ErrorCode::kInvalidArgument, "there is no GPU " + std::to_string(options.gpu) +
                                                   "; the last is " + std::to_string(count - 1));
  }
  KIMI_ASSIGN_OR_RETURN(Gpu gpu, DescribeGpu(options.gpu));
  KIMI_ASSIGN_OR_RETURN(const Tier tier, ChooseTier(gpu, options.kernels));
  const GpuScope scope(gpu.ordinal);
  KIMI_RETURN_IF_ERROR(ToStatus(scope.error(), "cannot use GPU " + std::to_string(gpu.ordinal)));
  KIMI_RETURN_IF_ERROR(CheckKernelsRun(gpu));
  KIMI_ASSIGN_OR_RETURN(Stream stream, Stream::Create(std::move(gpu), tier, options.tuning));
  auto backend = std::make_unique<CudaBackend>(std::move(stream), options.precision);
  KIMI_RETURN_IF_ERROR(backend->Start());
  return std::unique_ptr<Backend>(std::move(backend));
}

Result<std::unique_ptr<Communicator>> Connect(Backend& backend, Channel& channel,
                                              const NcclOptions& options) {
  auto* own = dynamic_cast<CudaBackend*>(&backend);
  if (own == nullptr) {
    return Rendezvous(channel, options, {ErrorCode::kInvalidArgument, "NCCL connects only GPUs"})
        .status();
  }
  auto communicator = std::make_unique<CudaCommunicator>(*own);
  KIMI_RETURN_IF_ERROR(communicator->Connect(channel, options));
  return std::unique_ptr<Communicator>(std::move(communicator));
}

}  // namespace kimi::cuda
