#include "gpu/workloads.h"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <numeric>
#include <utility>

#include "gpu/host_matrix.h"
#include "gpu/replicas.h"
#include "gpu/sizes.h"

namespace kimi::gpu_check {

const char* const kWorkloadNotes =
    "mla    MlaAttend, sequences x tokens, over a bf16 cache unless it says fp8. It includes the\n"
    "       products with key_up and value_up and float32 queries and outputs, and so does its\n"
    "       floor. Prefill counts the flops of the expanded form, with the expansion.\n"
    "moe    GroupedExperts, 8 of 384 experts, evenly spread: sorting, both products and the sum,\n"
    "       but not the router or the shared expert. tp8 is one rank's 256 of the 2048 columns.\n"
    "       k3 is 16 of 896, in the latent of 3584, with 384 of the 3072 columns.\n"
    "gemv   Linear on one row, outputs x inputs.\n"
    "linear Linear on so many rows, with 7168 x 8192 weights in FP8.\n"
    "layer  One K2.5 layer's decode step on one token: bf16, with INT4 routed experts.\n"
    "       tp8 is one rank's part, without its sums.\n"
    "kda    Kda, sequences x rows, with its convolutions and gated norm, on float32 activations.\n"
    "index  SelectPositions for K3.1, rows x tokens cached: 32 heads of 128 choose 2048.\n"
    "mix    MixStreams over K3's nine streams.\n"
    "vision One of MoonViT's 27 blocks, with its norms and attention, on so many patches.\n";

namespace {

using enum Encoding;

bool Full() { return CurrentSizes() == Sizes::kFull; }

ModelSpec Spec() {
  ModelSpec spec = K2Spec();
  if (Full()) return spec;
  spec.vocab_size = spec.hidden_size = spec.dense_width = spec.mla.query_rank = 256;
  spec.moe.expert_width = spec.moe.shared_width = 256;
  spec.max_context = 2 * kPageTokens;
  spec.mla.heads = 2;
  spec.moe.experts = 4;
  spec.moe.experts_per_token = 1;
  return spec;
}

// Of `copies` matrices that between them take `rows` rows. The padding of placed ones is left out.
Cost WeightCost(Encoding encoding, Index outputs, Index inputs, Index rows, Index copies = 1) {
  constexpr Index kSample = 128;  // One tile of FP8.
  Random random;
  const Index bytes =
      NeededBytes(HostMatrix(random, encoding, kSample, inputs).view()) * outputs / kSample;
  return CostOf(copies * bytes, rows * outputs * inputs);
}

// Sequences of `context` tokens, each of which evaluates its last `queries`.
class Attention {
 public:
  Attention(const MlaSpec& spec, Index sequences, Index context, Index queries,
            CacheType type = CacheType::kBf16)
      : spec_(spec),
        shape_{nullptr, type, cache_width(), spec.rope_dim},
        sequences_(sequences),
        context_(context),
        queries_(queries) {}

  Index rows() const { return sequences_ * queries_; }
  Index query_width() const { return spec_.heads * (spec_.nope_dim + spec_.rope_dim); }
  Index value_width() const { return spec_.heads * spec_.value_dim; }
  Index cache_width() const { return spec_.latent_dim + spec_.rope_dim; }

  Cost cost() const {
    const Index pairs = sequences_ * queries_ * (2 * context_ - queries_ + 1) / 2;
    const Index per_pair = queries_ == 1 ? spec_.heads * (cache_width() + spec_.latent_dim)
                                         : query_width() + value_width();
    Cost cost = WeightCost(kBf16, spec_.heads * head_rows(), spec_.latent_dim, rows());
    return cost += CostOf(sequences_ * context_ * shape_.row_bytes() +
                              BytesOf<float>(rows() * (query_width() + value_width())),
                          pairs * per_pair);
  }

  void Place(Rig& rig, Index copies) {
    const Index pages_each = CeilDiv(context_, kPageTokens);
    std::vector<std::int32_t> pages(sequences_ * pages_each);
    std::iota(pages.begin(), pages.end(), 0);
    std::ranges::shuffle(pages, Random());
    std::vector<std::int32_t> positions;
    std::vector<std::int32_t> table_starts;
    for (Index row = 0; row < rows(); ++row) {
      positions.push_back(static_cast<std::int32_t>(context_ - queries_ + row % queries_));
      table_starts.push_back(static_cast<std::int32_t>(row / queries_ * pages_each));
    }
    const BatchRows batch{rows(), rig.Upload(positions), rig.Upload(table_starts),
                          rig.Upload(pages)};
    const Index slots = std::ssize(pages) * kPageTokens;
    CacheLayer cache = RandomDeviceCache(rig, shape_, copies * slots);
    const float* queries = RandomDeviceFloats(rig, rows() * query_width());
    float* out = RandomDeviceFloats(rig, rows() * value_width());
    const float scale = 1 / std::sqrt(static_cast<float>(spec_.nope_dim + spec_.rope_dim));
    for (const Matrix& up :
         PlaceReplicas(rig, kBf16, spec_.heads * head_rows(), spec_.latent_dim, copies)) {
      args_.push_back({.spec = spec_,
                       .batch = batch,
                       .scale = scale,
                       .key_up = {up, 0, head_rows(), spec_.nope_dim},
                       .value_up = {up, spec_.nope_dim, head_rows(), spec_.value_dim},
                       .queries = queries,
                       .cache = cache,
                       .out = out});
      cache.data = cache.Row(slots);
    }
  }

  const MlaAttendArgs& args(Index operation) const { return args_[operation % args_.size()]; }

 private:
  Index head_rows() const { return spec_.nope_dim + spec_.value_dim; }

  MlaSpec spec_;
  CacheLayer shape_;
  Index sequences_;
  Index context_;
  Index queries_;
  std::vector<MlaAttendArgs> args_;
};

Cost FfnCost(Encoding encoding, Index hidden, Index width, Index rows, Index copies = 1) {
  Cost cost = WeightCost(encoding, width, hidden, 2 * rows, 2 * copies);
  return cost += WeightCost(encoding, hidden, width, rows, copies);
}

std::vector<FfnWeights> PlaceFfns(Rig& rig, Encoding encoding, Index hidden, Index width,
                                  Index count) {
  const std::vector<Matrix> wide = PlaceReplicas(rig, encoding, width, hidden, 2 * count);
  const std::vector<Matrix> tall = PlaceReplicas(rig, encoding, hidden, width, count);
  std::vector<FfnWeights> ffns;
  ffns.reserve(count);
  for (Index i = 0; i < count; ++i) ffns.push_back({wide[2 * i], wide[2 * i + 1], tall[i]});
  return ffns;
}

void BindExperts(Rig& rig, const ModelSpec& spec, Encoding encoding, ExpertTable& table) {
  table.layers = {
      PlaceFfns(rig, encoding, spec.hidden_size, spec.moe.expert_width, spec.moe.experts)};
  rig->BindExperts(table, 0).Check();
}

class MlaRound final : public Round {
 public:
  MlaRound(const ModelSpec& spec, Attention attention)
      : Round(spec, attention.rows()), attention_(std::move(attention)) {
    attention_.Place(rig_, Plan(attention_.cost()));
  }

 private:
  void Queue(Index operation) override { rig_->MlaAttend(attention_.args(operation)); }

  Attention attention_;
};

// The choices of all operations run through the experts in turn, and round again.
class MoeRound final : public Round {
 public:
  MoeRound(const ModelSpec& spec, Encoding encoding, Index rows)
      : Round(spec, rows), choices_(rows * spec.moe.experts_per_token) {
    const Index hidden = spec.hidden_size;
    Cost cost = FfnCost(encoding, hidden, spec.moe.expert_width, choices_,
                        std::min(choices_, spec.moe.experts));
    Plan(cost += CostOf(BytesOf<float>(3 * rows * hidden), 0));
    BindExperts(rig_, spec, encoding, table_);

    std::vector<std::int32_t> order(spec.moe.experts);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::shuffle(order, Random());
    std::vector<std::int32_t> experts(operations() * choices_);
    for (std::size_t i = 0; i < experts.size(); ++i) experts[i] = order[i % order.size()];
    args_ = {.spec = spec.moe,
             .store = &table_,
             .layer = 0,
             .routing = {rig_.Upload(experts), RandomDeviceFloats(rig_, choices_)},
             .x = RandomDeviceFloats(rig_, rows * hidden),
             .rows = rows,
             .out = RandomDeviceFloats(rig_, rows * hidden)};
  }

 private:
  void Queue(Index operation) override {
    GroupedExpertsArgs args = args_;
    args.routing.experts += operation * choices_;
    rig_->GroupedExperts(args);
  }

  Index choices_;
  ExpertTable table_;
  GroupedExpertsArgs args_{};
};

class LinearRound final : public Round {
 public:
  LinearRound(Encoding encoding, Index outputs, Index inputs, Index rows)
      : Round(SpecFor(inputs, outputs), rows),
        rows_(rows),
        weights_(PlaceReplicas(rig_, encoding, outputs, inputs,
                               Plan(WeightCost(encoding, outputs, inputs, rows)))),
        x_(RandomDeviceFloats(rig_, rows * inputs)),
        out_(RandomDeviceFloats(rig_, rows * outputs)) {}

 private:
  void Queue(Index operation) override {
    rig_->Linear({weights_[operation % weights_.size()], x_, rows_, out_});
  }

  Index rows_;
  std::vector<Matrix> weights_;
  float* x_;
  float* out_;
};

// The operations of src/model, in its order. The routed experts are the same in every layer.
class LayerRound final : public Round {
 public:
  LayerRound(const ModelSpec& spec, Index context)
      : Round(spec, 1), spec_(spec), attention_(spec.mla, 1, context, 1) {
    const Index hidden = spec.hidden_size;
    const Index rank = spec.mla.query_rank;
    const Index chosen = spec.moe.experts_per_token;
    const std::vector<Dense> matrices = {{&query_down_, rank, hidden},
                                         {&query_up_, attention_.query_width(), rank},
                                         {&latent_down_, attention_.cache_width(), hidden},
                                         {&output_, hidden, attention_.value_width()},
                                         {&router_, spec.moe.experts, hidden}};
    Cost cost = attention_.cost();
    for (const Dense& dense : matrices) cost += WeightCost(kBf16, dense.outputs, dense.inputs, 1);
    cost += FfnCost(kBf16, hidden, spec.moe.shared_width, 1);
    cost += FfnCost(kInt4, hidden, spec.moe.expert_width, chosen, chosen);
    const Index copies = Plan(cost);

    attention_.Place(rig_, copies);
    for (const Dense& dense : matrices) {
      *dense.copies = PlaceReplicas(rig_, kBf16, dense.outputs, dense.inputs, copies);
    }
    shared_ = PlaceFfns(rig_, kBf16, hidden, spec.moe.shared_width, copies);
    BindExperts(rig_, spec, kInt4, table_);
    norm_ = Constant(kBf16, hidden, FloatToBf16(1));
    query_norm_ = Constant(kBf16, rank, FloatToBf16(1));
    latent_norm_ = Constant(kBf16, spec.mla.latent_dim, FloatToBf16(1));
    bias_ = Constant(kF32, spec.moe.experts, 0.0F);
    residual_ = RandomDeviceFloats(rig_, hidden);
    normed_ = RandomDeviceFloats(rig_, hidden);
    compressed_ = RandomDeviceFloats(rig_, rank);
    queries_ = RandomDeviceFloats(rig_, attention_.query_width());
    latents_ = RandomDeviceFloats(rig_, attention_.cache_width());
    rotation_ = {RandomDeviceFloats(rig_, spec.mla.rope_dim / 2), 1};
    routing_ = {rig_.Output<std::int32_t>(chosen), rig_.Output<float>(chosen)};
  }

 private:
  struct Dense {
    std::vector<Matrix>* copies;
    Index outputs;
    Index inputs;
  };

  template <typename T>
  Matrix Constant(Encoding encoding, Index width, T value) {
    return rig_.Place(MakeMatrix(encoding, 1, width, std::vector(width, value).data()));
  }

  void Queue(Index operation) override {
    const Index copy = operation % std::ssize(shared_);
    const float epsilon = spec_.norm_epsilon;
    MlaAttendArgs attend = attention_.args(operation);
    attend.queries = queries_;
    rig_->RmsNorm({norm_, epsilon, residual_, 1, normed_});
    rig_->Linear({latent_down_[copy], normed_, 1, latents_});
    rig_->Linear({query_down_[copy], normed_, 1, compressed_});
    rig_->RmsNorm({query_norm_, epsilon, compressed_, 1, compressed_});
    rig_->Linear({query_up_[copy], compressed_, 1, queries_});
    rig_->MlaAppend({spec_.mla, attend.batch, rotation_, latent_norm_, epsilon, queries_, latents_,
                     attend.cache});
    rig_->MlaAttend(attend);
    rig_->Linear({output_[copy], attend.out, 1, residual_, /*accumulate=*/true});
    rig_->RmsNorm({norm_, epsilon, residual_, 1, normed_});
    rig_->Route({spec_.moe, router_[copy], bias_, normed_, 1, routing_});
    rig_->Ffn({shared_[copy], normed_, 1, residual_});
    rig_->GroupedExperts({spec_.moe, &table_, 0, routing_, normed_, 1, residual_});
  }

  ModelSpec spec_;
  Attention attention_;
  std::vector<Matrix> query_down_, query_up_, latent_down_, output_, router_;
  std::vector<FfnWeights> shared_;
  ExpertTable table_;
  Matrix norm_, query_norm_, latent_norm_, bias_;
  float *residual_, *normed_, *compressed_, *queries_, *latents_;
  Rotation rotation_;
  Routing routing_;
};

std::string Name(Encoding encoding) { return std::string(InfoOf(encoding).name); }

Workload Mla(Index heads, Index sequences, Index context, bool prefill = false,
             CacheType type = CacheType::kBf16) {
  return {std::string(prefill ? "mla/prefill/" : "mla/decode/") + std::to_string(heads) +
              "_heads/" + std::to_string(sequences) + "x" + std::to_string(context) +
              (type == CacheType::kFp8 ? "/fp8" : ""),
          [=] {
            ModelSpec spec = Spec();
            spec.mla.heads = Shrunk(heads, spec.mla.heads);
            const Index tokens = Shrunk(context, prefill ? 20 : 100);
            return std::make_unique<MlaRound>(spec, Attention(spec.mla, Shrunk(sequences, 2),
                                                              tokens, prefill ? tokens : 1, type));
          }};
}

Workload Moe(Encoding encoding, Index ranks, Index rows) {
  return {"moe/" + Name(encoding) + "/tp" + std::to_string(ranks) + "/" + std::to_string(rows),
          [=] {
            ModelSpec spec = Spec();
            spec.moe.expert_width /= ranks;
            return std::make_unique<MoeRound>(spec, encoding, Shrunk(rows, 2));
          }};
}

Workload K3Moe(Index rows) {
  return {"moe/k3/MXFP4/tp8/" + std::to_string(rows), [=] {
            ModelSpec spec = Spec();
            spec.hidden_size = Shrunk(3584, spec.hidden_size);
            spec.moe.experts = Shrunk(896, spec.moe.experts);
            spec.moe.experts_per_token = Shrunk(16, spec.moe.experts_per_token);
            spec.moe.expert_width = Shrunk(384, 32);
            return std::make_unique<MoeRound>(spec, kMxfp4, Shrunk(rows, 2));
          }};
}

Workload Gemv(Encoding encoding, Index outputs, Index inputs) {
  return {
      "gemv/" + Name(encoding) + "/" + std::to_string(outputs) + "x" + std::to_string(inputs), [=] {
        return std::make_unique<LinearRound>(encoding, Shrunk(outputs, 32), Shrunk(inputs, 256), 1);
      }};
}

Workload Linear(Index rows) {
  return {"linear/" + std::to_string(rows), [=] {
            return std::make_unique<LinearRound>(kFp8, Shrunk(7168, 32), Shrunk(8192, 256),
                                                 Shrunk(rows, 2));
          }};
}

Workload Layer(Index ranks, Index context) {
  return {"layer/tp" + std::to_string(ranks) + "/1x" + std::to_string(context), [=] {
            ModelSpec spec = Spec();
            spec.mla.heads = CeilDiv(spec.mla.heads, ranks);
            spec.moe.expert_width /= ranks;
            spec.moe.shared_width /= ranks;
            return std::make_unique<LayerRound>(spec, Shrunk(context, 100));
          }};
}

}  // namespace

Index Shrunk(Index size, Index limit) { return Full() ? size : std::min(size, limit); }

Index Round::Plan(const Cost& cost) {
  // Some milliseconds of work, beside which the launch and the wait are small.
  constexpr double kRoundBytes = 16e9;
  constexpr double kRoundFlops = 4e12;
  constexpr double kMostOperations = 256;
  constexpr double kColdBytes = 1e9;
  const double wanted = std::min(kRoundBytes / cost.bytes, kRoundFlops / cost.flops);
  cost_ = cost;
  operations_ = Shrunk(std::lround(std::clamp(wanted, 4.0, kMostOperations)), 1);
  return std::min(operations_, static_cast<Index>(std::ceil(kColdBytes / cost.bytes)));
}

void Round::Run() {
  for (Index operation = 0; operation < operations_; ++operation) Queue(operation);
  rig_.Fence();
}

void Round::WarmUp() {
  for (Index run = 0; run < Shrunk(3, 1); ++run) Run();
}

std::vector<Workload> AllWorkloads() {
  std::vector<Workload> all = {
      Mla(8, 1, 1024),        Mla(8, 1, 32768),      Mla(64, 1, 32768),
      Mla(8, 64, 8192),       Mla(64, 64, 8192),     Mla(96, 64, 8192),
      Mla(64, 1, 8192, true), Mla(8, 1, 8192, true), Mla(64, 1, 512, true)};
  for (const Index heads : {8, 64}) all.push_back(Mla(heads, 64, 8192, false, CacheType::kFp8));
  all.push_back(Mla(64, 1, 8192, true, CacheType::kFp8));
  for (const Encoding encoding : {kInt4, kFp8}) {
    for (const Index rows : {1, 16, 64, 256, 512, 2048, 8192})
      all.push_back(Moe(encoding, 8, rows));
  }
  for (const Index rows : {1, 64, 8192}) all.push_back(K3Moe(rows));
  for (const Encoding encoding : test::kEncodings) {
    if (!test::IsPublished(encoding) || IsFloat(encoding) || encoding == kFp8) continue;
    for (const Index rows : {1, 2048}) all.push_back(Moe(encoding, 1, rows));
  }
  all.insert(all.end(),
             {Gemv(kBf16, 576, 7168), Gemv(kBf16, 1536, 7168), Gemv(kBf16, 12288, 1536),
              Gemv(kBf16, 7168, 8192), Gemv(kBf16, 2048, 7168), Gemv(kBf16, 7168, 2048),
              Gemv(kBf16, 7168, 18432), Gemv(kBf16, 163840, 7168), Gemv(kFp8, 7168, 8192),
              Gemv(kQ8_0, 7168, 8192), Gemv(kQ4K, 7168, 8192), Linear(128), Linear(512),
              Layer(1, 1024), Layer(1, 32768), Layer(8, 1024)});
  std::ranges::move(K3Workloads(), std::back_inserter(all));
  std::ranges::move(VisionWorkloads(), std::back_inserter(all));
  return all;
}

std::vector<Workload> WorkloadsMatching(const std::regex& filter) {
  std::vector<Workload> all = AllWorkloads();
  std::erase_if(all, [&](const Workload& each) { return !std::regex_search(each.name, filter); });
  return all;
}

}  // namespace kimi::gpu_check
