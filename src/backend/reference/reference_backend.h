#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "backend/host_backend.h"

namespace kimi {

// Every operation as its definition reads: scalar, on one thread, with float32 values and sums
// taken in double. It is the oracle for the other backends, so it shares no arithmetic with them.
// Unlike them, it allocates as it goes.
class ReferenceBackend final : public HostBackend {
 public:
  Status Reserve(const ModelSpec& /*spec*/, Index /*max_rows*/) override { return {}; }

  Result<std::unique_ptr<VisionPass>> BeginVision(const VisionWork& work) override;

  void Upload(void* device, const void* host, Index bytes) override {
    Download(device, host, bytes);
  }
  void Download(void* to, const void* device, Index bytes) override {
    std::copy_n(static_cast<const char*>(device), bytes, static_cast<char*>(to));
  }
  Status Fence() override { return {}; }
  void CopyRecords(const CopyRecordsArgs& args) override { CopyOnHost(args); }

  void Gather(const GatherArgs& args) override;
  void Embed(const EmbedArgs& args) override;
  void RmsNorm(const RmsNormArgs& args) override;
  void MixStreams(const MixStreamsArgs& args) override;
  void Gate(const GateArgs& args) override;
  void Linear(const LinearArgs& args) override;
  void MlaAppend(const MlaAppendArgs& args) override;
  void MlaAttend(const MlaAttendArgs& args) override { TallyAttention(args, nullptr); }
  void IndexAppend(const IndexAppendArgs& args) override;
  void SelectPositions(const SelectPositionsArgs& args) override;
  void Kda(const KdaArgs& args) override;
  void GqaAppend(const GqaAppendArgs& args) override;
  void GqaAttend(const GqaAttendArgs& args) override;
  void Ffn(const FfnArgs& args) override { TallyFfn(args, nullptr); }
  void Route(const RouteArgs& args) override;
  void GroupedExperts(const GroupedExpertsArgs& args) override { TallyExperts(args, {}); }

  void TallyRows(const TallyRowsArgs& args) override;
  void TallyChoices(const TallyChoicesArgs& args) override;

  // These also take null sums.
  void TallyAttention(const MlaAttendArgs& args, double* latents) override;
  void TallyFfn(const FfnArgs& args, double* units) override;
  void TallyExperts(const GroupedExpertsArgs& args, const ExpertSums& units) override;

 private:
  static std::vector<float> DecodeRow(const Matrix& matrix, Index row);
  static double Dot(const float* a, const float* b, Index count);
  static double Sigmoid(double x) { return 1 / (1 + std::exp(-x)); }
  static void Softmax(std::vector<double>& scores);

  // One head's matrix times one vector.
  static std::vector<float> ApplyHead(const HeadMatrices& matrices, Index head, const float* x);

  void KdaHead(const KdaArgs& args, const SequenceRows& sequence, Index head);
};

}  // namespace kimi
