#include "checkpoint/gguf_weights.h"

#include "base/errors.h"
#include "checkpoint/gguf_names.h"

namespace kimi {
namespace {

// Matrices of one shape, one after another in a tensor.
struct Stack {
  Matrix all;
  std::vector<float> factors;  // One for each.

  // The view of `count` rows from `first`, within matrix `index`.
  Matrix Rows(Index index, Index first, Index count) const {
    Matrix view = all.Rows(index * (all.rows / std::ssize(factors)) + first, count);
    view.factor = factors[index];
    return view;
  }
};

class GgufSource final : public WeightSource {
 public:
  explicit GgufSource(TensorTable& table) : WeightSource(table, GgufNames()) {}

 private:
  bool HasModule(const std::string& module) const override {
    return table().Find(module + ".weight") != nullptr;
  }

  Result<Matrix> Linear(const std::string& module, Index rows, Index cols) override {
    return TakeWhole(module, {rows, cols});
  }

  Result<std::vector<FfnWeights>> Experts(const std::string& layer,
                                          const ModelSpec& spec) override {
    const Index count = spec.moe.experts;
    const Index width = spec.moe.expert_width;
    const Index hidden = spec.RoutedSize();
    // Fused, each expert has its gate rows and then its up rows.
    const bool fused = HasModule(Join(layer, kGgufFusedExperts));
    const Index stride = fused ? 2 * width : width;
    const auto stack = [&](std::string_view name) {
      return TakeStack(Join(layer, fused ? kGgufFusedExperts : name), {count, stride, hidden},
                       count);
    };
    KIMI_ASSIGN_OR_RETURN(const Stack gates, stack(kGgufExperts.gate));
    KIMI_ASSIGN_OR_RETURN(const Stack ups, stack(kGgufExperts.up));
    KIMI_ASSIGN_OR_RETURN(const Stack downs,
                          TakeStack(Join(layer, kGgufExperts.down), {count, hidden, width}, count));
    std::vector<FfnWeights> experts(count);
    for (Index e = 0; e < count; ++e) {
      experts[e] = {.gate = gates.Rows(e, 0, width),
                    .up = ups.Rows(e, stride - width, width),
                    .down = downs.Rows(e, 0, hidden)};
    }
    return experts;
  }

  // A file has the joint matrix, its two halves apart with the keys transposed, or all three.
  Status BindLatentUp(const std::string& layer, const MlaSpec& spec, MlaWeights& weights) override {
    const std::string keys = Join(layer, kGgufKeyUp);
    const std::string values = Join(layer, kGgufValueUp);
    if (HasModule(Join(layer, names().latent_up)) && !(HasModule(keys) && HasModule(values))) {
      return WeightSource::BindLatentUp(layer, spec, weights);
    }
    KIMI_ASSIGN_OR_RETURN(weights.key_up, Heads(keys, spec.heads, spec.latent_dim, spec.nope_dim));
    weights.key_up.transposed = true;
    KIMI_ASSIGN_OR_RETURN(weights.value_up,
                          Heads(values, spec.heads, spec.value_dim, spec.latent_dim));
    return {};
  }

  // Calibration for activations in 4 bits, and the form of the joint matrix that is not used.
  bool IsSurplus(std::string_view name) const override {
    if (name.ends_with(".input_scale")) return true;
    if (!name.ends_with(".weight") && !name.ends_with(".scale")) return false;
    const std::string_view module = name.substr(0, name.rfind('.'));
    if (!HasModule(std::string(module))) return false;
    return module.ends_with(names().latent_up) || module.ends_with(kGgufKeyUp) ||
           module.ends_with(kGgufValueUp);
  }

  Result<HeadMatrices> Heads(const std::string& module, Index heads, Index rows, Index cols) {
    // ik_llama.cpp's converter leaves out the dimension of the heads.
    const bool flat = HasModule(module) && table().Find(module + ".weight")->shape.size() == 2;
    KIMI_ASSIGN_OR_RETURN(const Matrix stored, TakeWhole(module, flat ? Shape{heads * rows, cols}
                                                                      : Shape{heads, rows, cols}));
    return HeadMatrices{.stored = stored, .head_stride = rows, .head_rows = rows};
  }

  // NVFP4 may have a tensor of second-level scales, with one for each of its `count` matrices.
  Result<Stack> TakeStack(const std::string& module, const Shape& shape, Index count) {
    KIMI_ASSIGN_OR_RETURN(const Matrix all, table().TakeMatrix(module + ".weight", shape));
    const std::string scale = module + ".scale";
    if (table().Find(scale) == nullptr) return Stack{all, std::vector<float>(count, 1)};
    if (all.encoding != Encoding::kNvfp4Blocks) {
      return Unsupported("{} scales weights of type {}, but libkimi applies it only to NVFP4",
                         table().Where(scale), table().Find(module + ".weight")->type->name);
    }
    KIMI_ASSIGN_OR_RETURN(std::vector<float> factors, table().TakeFactors(scale, count));
    return Stack{all, std::move(factors)};
  }

  Result<Matrix> TakeWhole(const std::string& module, const Shape& shape) {
    KIMI_ASSIGN_OR_RETURN(const Stack stack, TakeStack(module, shape, 1));
    return stack.Rows(0, 0, stack.all.rows);
  }
};

}  // namespace

void AddUnstatedFeatures(const TensorTable& table, ModelSpec& spec) {
  const WeightNames names = GgufNames();
  for (std::size_t i = 0; i < spec.layers.size(); ++i) {
    const auto has = [&](std::string_view module) {
      return table.Find(fmt::format("{}{}.{}.weight", names.layers, i, module)) != nullptr;
    };
    if (spec.layers[i].mixer == Mixer::kKda) {
      spec.kda.full_rank_gate |= has(names.kda.gate);
    } else {
      spec.mla.gated |= has(names.attention_gate);
    }
    spec.moe.latent_norm |= spec.moe.latent_dim > 0 && has(names.routed_norm);
  }
}

std::unique_ptr<WeightSource> MakeGgufSource(TensorTable& table) {
  return std::make_unique<GgufSource>(table);
}

}  // namespace kimi
