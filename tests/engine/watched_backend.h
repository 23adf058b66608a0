#pragma once

#include <functional>
#include <memory>
#include <utility>

#include "backend/backend.h"

namespace kimi::test {

// Passes everything on to another backend, and lets a test step in between.
class WatchedBackend : public Backend {
 public:
  explicit WatchedBackend(std::unique_ptr<Backend> inner) : inner_(std::move(inner)) {}

  // Each layer has one operation that marks it.
  std::function<void(bool marks_layer)> before_operation;
  std::function<Status()> after_fence;
  bool out_of_memory = false;

  Status Reserve(const ModelSpec& spec, Index max_rows) override {
    return inner_->Reserve(spec, max_rows);
  }
  Result<Buffer> Allocate(Index bytes, std::string_view purpose) override {
    if (out_of_memory) return Status(ErrorCode::kOutOfMemory, std::string(purpose));
    return inner_->Allocate(bytes, purpose);
  }
  Index PlacedBytes(const Matrix& stored) const override { return inner_->PlacedBytes(stored); }
  Matrix Place(const Matrix& stored, void* memory) override {
    return inner_->Place(stored, memory);
  }
  Status BindExperts(const ExpertStore& store, Index layer) override {
    return inner_->BindExperts(store, layer);
  }
  Result<std::unique_ptr<VisionPass>> BeginVision(const VisionWork& work) override {
    return inner_->BeginVision(work);
  }
  HostLink* host_link() override { return inner_->host_link(); }
  Tallier* tallier() override { return inner_->tallier(); }
  void Upload(void* device, const void* host, Index bytes) override {
    inner_->Upload(device, host, bytes);
  }
  void Download(void* to, const void* device, Index bytes) override {
    inner_->Download(to, device, bytes);
  }
  void Pace() override { inner_->Pace(); }
  Status Fence() override {
    const Status status = inner_->Fence();
    return status.ok() && after_fence ? after_fence() : status;
  }

  void Embed(const EmbedArgs& args) override { Next().Embed(args); }
  void Gather(const GatherArgs& args) override { Next().Gather(args); }
  void RmsNorm(const RmsNormArgs& args) override { Next().RmsNorm(args); }
  void MixStreams(const MixStreamsArgs& args) override { Next().MixStreams(args); }
  void Gate(const GateArgs& args) override { Next().Gate(args); }
  void Linear(const LinearArgs& args) override { Next().Linear(args); }
  void MlaAppend(const MlaAppendArgs& args) override { Next(/*marks_layer=*/true).MlaAppend(args); }
  void MlaAttend(const MlaAttendArgs& args) override { Next().MlaAttend(args); }
  void IndexAppend(const IndexAppendArgs& args) override { Next().IndexAppend(args); }
  void SelectPositions(const SelectPositionsArgs& args) override { Next().SelectPositions(args); }
  void Kda(const KdaArgs& args) override { Next(/*marks_layer=*/true).Kda(args); }
  void GqaAppend(const GqaAppendArgs& args) override { Next().GqaAppend(args); }
  void GqaAttend(const GqaAttendArgs& args) override { Next().GqaAttend(args); }
  void CopyRecords(const CopyRecordsArgs& args) override { Next().CopyRecords(args); }
  void Ffn(const FfnArgs& args) override { Next().Ffn(args); }
  void Route(const RouteArgs& args) override { Next().Route(args); }
  void GroupedExperts(const GroupedExpertsArgs& args) override { Next().GroupedExperts(args); }
  void BestToken(const BestTokenArgs& args) override { Next().BestToken(args); }

 private:
  Backend& Next(bool marks_layer = false) {
    if (before_operation) before_operation(marks_layer);
    return *inner_;
  }

  std::unique_ptr<Backend> inner_;
};

}  // namespace kimi::test
