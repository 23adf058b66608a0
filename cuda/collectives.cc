#include "cuda/collectives.h"

#include <algorithm>
#include <array>

#include "cuda/watch.h"

namespace kimi::cuda {
namespace {

constexpr Index kRowsInGroup = 64;

}  // namespace

bool Collectives::CanFuse(const SumArgs& sum, const RmsNormArgs& norm) const {
  return peer_sums_ != nullptr && peer_sums_->CanFuse(sum, norm);
}

void Collectives::Sum(const SumArgs& args, const RmsNormArgs* norm) {
  if (!has_stage()) return;
  if (peer_sums_ != nullptr && peer_sums_->Takes(args)) {
    const bool capturing = Begin();
    peer_sums_->Sum(args, norm);
    if (!capturing) AwaitStage();
    return;
  }
  std::array<Transfer, 2> sums{};
  std::size_t count = 0;
  for (const Block& block : args.blocks) {
    if (block.size() == 0) continue;
    sums[count++] = {Transfer::Kind::kSumFloats, block.data, block.data,
                     BytesOf<float>(block.size())};
  }
  Run(comms_.stage, {sums.data(), count});
}

void Collectives::Join(const JoinArgs& args) {
  const Block& part = args.part;
  if (!has_stage()) {
    if (args.out != part.data) stream_.Copy(args.out, part.data, BytesOf<float>(part.size()));
    return;
  }
  std::array<Transfer, kRowsInGroup> gathers{};
  for (Index first = 0; first < part.rows; first += kRowsInGroup) {
    const Index rows = std::min(kRowsInGroup, part.rows - first);
    for (Index row = 0; row < rows; ++row) {
      const Index at = (first + row) * part.width;
      gathers[row] = {Transfer::Kind::kGather, part.data + at, args.out + at * options_.grid.width,
                      BytesOf<float>(part.width)};
    }
    Run(comms_.stage, std::span(gathers).first(rows));
  }
}

void Collectives::Send(const Block& block) {
  const Grid& grid = options_.grid;
  if (grid.last_stage()) stream_.Fail({ErrorCode::kInternal, "the last stage cannot send"});
  const Transfer send{Transfer::Kind::kSend, block.data, nullptr, BytesOf<float>(block.size()),
                      grid.next() / grid.width};
  Run(comms_.line, {&send, 1});
}

void Collectives::Receive(const Block& block) {
  const Grid& grid = options_.grid;
  if (grid.first_stage()) stream_.Fail({ErrorCode::kInternal, "the first stage cannot receive"});
  const Transfer receive{Transfer::Kind::kReceive, nullptr, block.data,
                         BytesOf<float>(block.size()), grid.previous() / grid.width};
  Run(comms_.line, {&receive, 1});
}

bool Collectives::Begin() {
  if (stream_.ok()) stream_.Fail(status());
  cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
  if (stream_.ok()) {
    stream_.Check(cudaStreamIsCapturing(stream_.handle(), &capture), "the GPU failed");
  }
  return capture != cudaStreamCaptureStatusNone;
}

void Collectives::Run(std::unique_ptr<NcclComm>& comm, std::span<const Transfer> transfers) {
  const bool capturing = Begin();
  if (!stream_.ok()) return;
  last_used_ = &comm;
  // A capture must not end while NCCL's own thread adds to it, even if the channel has failed.
  const Watch watch(options_.patience, capturing ? nullptr : &channel_);
  stream_.Fail(comm->Queue(transfers, stream_.handle()));
  if (stream_.ok()) stream_.Fail(watch.UntilReady(*comm));
  if (stream_.ok() && !capturing) stream_.Fail(watch.UntilDone(*comm, stream_.handle()));
}

void Collectives::AwaitStage() {
  if (!stream_.ok()) return;
  last_used_ = &comms_.stage;
  stream_.Fail(Watch(options_.patience, &channel_).UntilDone(*comms_.stage, stream_.handle()));
}

const Status& Collectives::Conclude() {
  if (loss_.ok() && !stream_.ok()) {
    if (peer_sums_ != nullptr) peer_sums_->GiveUp();
    loss_ = CatchAll([&] { return stream_.failure(); });
    channel_.Abandon(loss_);
  }
  return loss_;
}

void Collectives::Close() {
  last_used_->reset();  // Ending the other would wait for whatever this one has in flight.
  comms_ = {};
}

}  // namespace kimi::cuda
