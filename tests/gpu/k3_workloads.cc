#include <algorithm>
#include <numeric>

#include "gpu/replicas.h"
#include "gpu/workloads.h"

namespace kimi::gpu_check {
namespace {

Matrix RandomVectors(Rig& rig, Index rows, Index cols) {
  return PlaceReplicas(rig, Encoding::kF32, rows, cols, 1).front();
}

// Each copy of the state stands for another layer's.
class KdaRound final : public Round {
 public:
  KdaRound(const ModelSpec& model, Index sequences, Index rows_each)
      : Round(model, sequences * rows_each),
        state_size_(model.kda.heads * KdaHeadState(model.kda)) {
    const KdaSpec& spec = model.kda;
    const Index rows = sequences * rows_each;
    const Index values = rows * spec.width();
    copies_ = Plan(CostOf(BytesOf<float>(2 * sequences * state_size_ + 6 * values),
                          3 * values * spec.head_dim));
    const Index slot = copies_ * state_size_;
    float* states = RandomDeviceFloats(rig_, 2 * sequences * slot);
    std::vector<SequenceRows> table;
    table.reserve(sequences);
    for (Index i = 0; i < sequences; ++i) {
      table.push_back({states + 2 * i * slot, states + (2 * i + 1) * slot,
                       static_cast<std::int32_t>(i * rows_each),
                       static_cast<std::int32_t>(rows_each)});
    }
    const auto taps = [&] { return RandomVectors(rig_, spec.heads, spec.head_dim * spec.taps); };
    const auto floats = [&] { return RandomDeviceFloats(rig_, values); };
    args_ = {.spec = spec,
             .vectors = {{taps(), taps(), taps()},
                         RandomVectors(rig_, spec.heads, spec.head_dim),
                         RandomVectors(rig_, 1, spec.heads),
                         /*rates_are_logs=*/true,
                         RandomVectors(rig_, 1, spec.head_dim)},
             .epsilon = 1e-5F,
             .sequences = rig_.Upload(table),
             .sequence_count = sequences,
             .rows = rows,
             .inputs = {floats(), floats(), floats()},
             .decays = floats(),
             .strengths = RandomDeviceFloats(rig_, rows * spec.heads),
             .gates = floats(),
             .out = floats()};
  }

 private:
  void Queue(Index operation) override {
    args_.state_offset = operation % copies_ * state_size_;
    rig_->Kda(args_);
  }

  Index state_size_;
  Index copies_;
  KdaArgs args_{};
};

class IndexRound final : public Round {
 public:
  IndexRound(const ModelSpec& model, Index rows, CacheType type)
      : Round(model, rows), slots_(RoundUp(model.max_context, kPageTokens)) {
    const IndexerSpec& spec = model.indexer;
    const CacheLayer shape{nullptr, type, spec.head_dim};
    copies_ = Plan(CostOf(slots_ * shape.row_bytes(), rows * spec.heads * slots_ * spec.head_dim));
    std::vector<std::int32_t> pages(CeilDiv(model.max_context, kPageTokens));
    std::vector<std::int32_t> positions(rows);
    std::iota(pages.begin(), pages.end(), 0);
    std::iota(positions.begin(), positions.end(), model.max_context - rows);
    caches_ = RandomDeviceCache(rig_, shape, copies_ * slots_);
    args_ = {.spec = spec,
             .batch = {rows, rig_.Upload(positions), rig_.Upload(std::vector<std::int32_t>(rows)),
                       rig_.Upload(pages)},
             .queries = RandomDeviceFloats(rig_, rows * spec.heads * spec.head_dim),
             .head_weights = RandomDeviceFloats(rig_, rows * spec.heads),
             .cache = caches_,
             .selection = {rig_.Output<std::int32_t>(rows), rig_.Output<std::int32_t>(rows),
                           rig_.Output<std::int32_t>(rows * spec.top_k)},
             .spoilt = rig_.Output<float>(rows),
             .spoilt_stride = 1};
  }

 private:
  void Queue(Index operation) override {
    args_.cache.data = caches_.Row(operation % copies_ * slots_);
    rig_->SelectPositions(args_);
  }

  Index slots_;
  Index copies_;
  CacheLayer caches_;
  SelectPositionsArgs args_{};
};

class MixRound final : public Round {
 public:
  MixRound(Index width, Index rows) : Round(SpecFor(width, 8), rows) {
    constexpr Index kStreams = 9;
    const Index values = rows * width;
    Plan(CostOf(BytesOf<float>((kStreams + 1) * values), 3 * kStreams * values));
    args_ = {{RandomVectors(rig_, 1, width), RandomVectors(rig_, 1, width)},
             1e-5F,
             RandomDeviceFloats(rig_, kStreams * values),
             kStreams,
             values,
             rows,
             rig_.Output<float>(values)};
  }

 private:
  void Queue(Index /*operation*/) override { rig_->MixStreams(args_); }

  MixStreamsArgs args_{};
};

std::string Times(Index a, Index b) { return std::to_string(a) + "x" + std::to_string(b); }

Workload Kda(Index heads, Index sequences, Index rows) {
  return {"kda/" + std::to_string(heads) + "_heads/" + Times(sequences, rows), [=] {
            ModelSpec model = SpecFor(8, 8);
            model.kda = {Shrunk(heads, 2), 128, 4, -5};
            return std::make_unique<KdaRound>(model, Shrunk(sequences, 2), Shrunk(rows, 20));
          }};
}

Workload Select(Index rows, Index context, CacheType type = CacheType::kBf16) {
  return {"index/" + Times(rows, context) + (type == CacheType::kFp8 ? "/fp8" : ""), [=] {
            ModelSpec model = SpecFor(8, 8);
            model.max_context = Shrunk(context, 200);
            model.indexer = {32, 128, Shrunk(2048, 50)};
            return std::make_unique<IndexRound>(model, Shrunk(rows, 2), type);
          }};
}

Workload Mix(Index rows) {
  return {"mix/" + std::to_string(rows),
          [=] { return std::make_unique<MixRound>(Shrunk(7168, 256), Shrunk(rows, 2)); }};
}

}  // namespace

std::vector<Workload> K3Workloads() {
  return {Kda(96, 1, 1),
          Kda(12, 1, 1),
          Kda(12, 64, 1),
          Kda(96, 1, 8192),
          Kda(12, 1, 8192),
          Select(1, 32768),
          Select(1, 1 << 20),
          Select(2048, 32768),
          Select(1, 1 << 20, CacheType::kFp8),
          Select(2048, 32768, CacheType::kFp8),
          Mix(1),
          Mix(2048)};
}

}  // namespace kimi::gpu_check
