#include "gpu/token_bench.h"

#include <algorithm>

#include "gpu/oracle.h"
#include "gpu/replicas.h"

namespace kimi::gpu_check {
namespace {

using Floats = std::vector<float>;
using enum Encoding;

ModelSpec SpecOf(const MoeCase& shape) {
  ModelSpec spec = shape.model.value_or(SpecFor(shape.hidden, shape.width));
  spec.layers = {{.moe = true}};
  spec.moe = {.experts = shape.experts,
              .experts_per_token = shape.chosen,
              .expert_width = shape.width,
              .shared_width = shape.width,
              .normalize_weights = true,
              .routed_scale = 2.827F,
              .latent_dim = shape.latent};
  return spec;
}

ModelSpec AsExpertsSeeIt(ModelSpec spec) {
  spec.hidden_size = spec.RoutedSize();
  return spec;
}

cuda::Stream StreamFor(const MoeCase& shape) {
  cuda::Gpu gpu = cuda::DescribeGpu(0).value();
  gpu.multiprocessors = shape.multiprocessors;
  return cuda::Stream::Create(gpu, shape.tier, {.step = shape.tuning}).value();
}

Matrix PlaceVector(Rig& rig, const Floats& values) {
  return rig.Place(MakeMatrix(kF32, 1, std::ssize(values), values.data()));
}

}  // namespace

void ExpectKernels(const Counted& counted, const std::vector<std::string_view>& names) {
  std::string launched;
  for (const emulator::LaunchRecord& launch : counted.launches)
    launched += "\n    " + launch.kernel;
  Expect(std::ranges::equal(counted.launches, names,
                            [](const emulator::LaunchRecord& launch, std::string_view name) {
                              return launch.kernel.find(name) != std::string::npos;
                            }),
         Text("expected ", names.size(), " other kernels than", launched));
}

MoeBench::MoeBench(const MoeCase& shape)
    : shape_(shape),
      spec_(SpecOf(shape)),
      rig_(Precision::kFast, spec_, 1),
      stream_(StreamFor(shape)),
      executor_(stream_, Precision::kFast),
      experts_(rig_, random_, AsExpertsSeeIt(spec_), {shape.routed}, shape.distinct),
      shared_(random_, shape.shared, shape.hidden, shape.width),
      placed_shared_(rig_.Place(shared_.view())),
      initial_(RandomResidual(random_, shape.hidden)),
      residual_(rig_.Upload(initial_)),
      norm_{PlaceVector(rig_, RandomFloats(random_, shape.hidden)), 1e-5F, residual_, 1,
            rig_.Output<float>(shape.hidden)},
      route_{spec_.moe,
             PlaceReplicas(rig_, kBf16, shape.experts, shape.hidden, 1).front(),
             PlaceVector(rig_, RandomResidual(random_, shape.experts)),
             norm_.out,
             1,
             {rig_.Output<std::int32_t>(shape.chosen), rig_.Output<float>(shape.chosen)}},
      routed_(experts_.Args(route_.routing, norm_.out, 1, residual_)) {
  if (shape.latent > 0) {
    routed_.x = rig_.Upload(RandomFloats(random_, shape.latent));
    routed_.out = rig_.Output<float>(shape.latent);
    routed_.accumulate = false;
  }
  rig_.Fence();
  executor_.Reserve(spec_, 1).Check();
  executor_.experts().Bind(*routed_.store, 0).Check();
}

std::vector<cuda::Operation> MoeBench::Operations() const {
  std::vector<cuda::Operation> all = {norm_, route_};
  if (shape_.kept) {
    all.emplace_back(KeepExpertsArgs{route_.routing.experts, 1, shape_.chosen, 0, *shape_.kept});
  }
  if (shape_.zeroes) all.emplace_back(ZeroArgs{{residual_, 1, shape_.hidden}});
  all.insert(all.end(), {FfnArgs{placed_shared_, norm_.out, 1, residual_}, routed_});
  return all;
}

Counted MoeBench::Run(const std::vector<cuda::Operation>& stretch) {
  const auto run = [&] {
    executor_.Run(stretch);
    stream_.Synchronize().Check();
  };
  if (Emulated()) return Count(rig_, run);
  rig_.Fence();
  run();
  return {};
}

// The routing that was kept must be what the router gives alone, less the experts of other ranks.
std::vector<std::int32_t> MoeBench::VerifyRouting() {
  const Index count = shape_.chosen;
  std::vector<std::int32_t> choices = rig_.Download(route_.routing.experts, count);
  if (!shape_.kept) return choices;
  RouteArgs alone = route_;
  alone.routing = {rig_.Output<std::int32_t>(count), rig_.Output<float>(count)};
  rig_->Route(alone);
  std::vector<std::int32_t> expected = rig_.Download(alone.routing.experts, count);
  std::ranges::replace_if(
      expected, [&](std::int32_t expert) { return expert >= *shape_.kept; }, kNoExpert);
  ExpectSameBits("choices", choices, expected);
  ExpectSameBits("weights", rig_.Download(route_.routing.weights, count),
                 rig_.Download(alone.routing.weights, count));
  return choices;
}

Counted MoeBench::Check(const std::vector<std::string_view>& kernels) {
  const Trace trace(shape_.chosen, " of ", shape_.experts, " in ", shape_.routed.Name(), " beside ",
                    shape_.shared.Name(), ", ", RoutedSize(), " by ", shape_.width);
  rig_.Overwrite(residual_, initial_);
  Counted counted = Run(Operations());
  if (Emulated()) ExpectKernels(counted, kernels);

  choices_ = VerifyRouting();
  Floats weights = rig_.Download(route_.routing.weights, shape_.chosen);
  const Floats x = rig_.Download(norm_.out, shape_.hidden);
  const Floats routed_x = rig_.Download(routed_.x, RoutedSize());
  Floats before = shape_.zeroes ? Floats(shape_.hidden) : initial_;
  const Expected dense =
      Predict(Precision::kFast, FfnArgs{shared_.view(), x.data(), 1, before.data()});

  ExpertTable stored;
  stored.layers.resize(1);
  for (Index i = 0; i < shape_.experts; ++i) stored.layers[0].push_back(experts_.stored(i));
  before = shape_.latent > 0 ? Floats(shape_.latent) : dense.values;
  Expected routed = Predict(Precision::kFast, GroupedExpertsArgs{spec_.moe,
                                                                 &stored,
                                                                 0,
                                                                 {choices_.data(), weights.data()},
                                                                 routed_x.data(),
                                                                 1,
                                                                 before.data()});
  const Floats out = rig_.Download(routed_.out, RoutedSize());
  if (shape_.latent == 0) {
    routed.tolerance.l2 += dense.tolerance.l2;
    routed.tolerance.worst += dense.tolerance.worst;
  } else {
    ExpectClose("residual", rig_.Download(residual_, shape_.hidden), dense);
  }
  shape_.latent > 0 && shape_.kept == 0 ? ExpectSameBits("sum", out, before)
                                        : ExpectClose("sum", out, routed);
  return counted;
}

void MoeBench::ExpectStreamed(const Counted& counted, double excess) {
  Index needed = 0;
  std::vector<const void*> addresses;
  const auto add = [&](const FfnWeights& stored, const FfnWeights& placed) {
    needed += NeededBytes(stored.gate) + NeededBytes(stored.up) + NeededBytes(stored.down);
    addresses.insert(addresses.end(), {placed.gate.data, placed.up.data, placed.down.data});
  };
  add(shared_.view(), placed_shared_);
  for (const std::int32_t expert : choices_) {
    if (expert != kNoExpert) add(experts_.stored(expert), experts_.placed(expert));
  }
  const Index loaded = BytesLoadedFrom(counted, addresses);
  Expect(
      loaded >= needed && static_cast<double>(loaded) <= (1 + excess) * static_cast<double>(needed),
      Text("loaded ", loaded, " bytes for ", needed, " of weights"));
}

}  // namespace kimi::gpu_check
