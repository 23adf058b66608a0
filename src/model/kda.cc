#include "model/kda.h"

#include "base/errors.h"

namespace kimi {

Status Kda::Reserve(Index max_rows) {
  if (spec_.heads == 0) return {};
  const auto rows_of = [&](Index width) {
    return backend_.Allocate(BytesOf<float>(max_rows * width), "KDA's activations");
  };
  for (Buffer* buffer : {&inputs_[0], &inputs_[1], &inputs_[2], &decays_, &gates_, &outputs_}) {
    KIMI_ASSIGN_OR_RETURN(*buffer, rows_of(spec_.width()));
  }
  KIMI_ASSIGN_OR_RETURN(decay_latents_, rows_of(spec_.head_dim));
  KIMI_ASSIGN_OR_RETURN(gate_latents_, rows_of(spec_.head_dim));
  KIMI_ASSIGN_OR_RETURN(strengths_, rows_of(spec_.heads));
  return {};
}

const float* Kda::Forward(const KdaWeights& weights, const StepInputs& step, Index state_offset,
                          const float* x) {
  const Index rows = step.batch().rows;
  const auto project = [&](const Matrix& matrix, const float* input, const Buffer& out) {
    backend_.Linear({matrix, input, rows, out.as<float>()});
    return out.as<const float>();
  };
  KdaArgs args{.spec = spec_,
               .vectors = weights.vectors,
               .epsilon = epsilon_,
               .sequences = step.sequences(),
               .sequence_count = step.sequence_count(),
               .state_offset = state_offset,
               .rows = rows,
               .out = outputs_.as<float>()};

  // The products of x are neighbours, so that a backend can round it once for all.
  const float* decay_latents = project(weights.decay_down, x, decay_latents_);
  const float* gate_input = spec_.full_rank_gate ? x : project(weights.gate_down, x, gate_latents_);
  args.strengths = project(weights.strength, x, strengths_);
  for (std::size_t i = 0; i < inputs_.size(); ++i) {
    args.inputs[i] = project(weights.inputs[i], x, inputs_[i]);
  }
  args.gates = project(weights.gate_up, gate_input, gates_);
  args.decays = project(weights.decay_up, decay_latents, decays_);
  backend_.Kda(args);
  return args.out;
}

}  // namespace kimi
