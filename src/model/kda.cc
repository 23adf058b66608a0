#include "model/kda.h"

#include "base/errors.h"

namespace kimi {
namespace {

Index RecordsAt(const ModelSpec& spec, Index layer) {
  const Index state = Kda::StateSize(spec.kda);
  const Index records = (1 + spec.most_drafts) * Kda::RecordSize(spec);
  return records <= state ? layer * state : spec.CountLayers(Mixer::kKda) * state + layer * records;
}

}  // namespace

Index Kda::RoomForState(const ModelSpec& spec) {
  return RecordsAt(spec, spec.CountLayers(Mixer::kKda));
}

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

const float* Kda::Forward(const KdaWeights& weights, const StepInputs& step, Index layer,
                          const float* x) {
  const Index rows = step.batch().rows;
  const auto project = [&](const Matrix& matrix, const float* input, const Buffer& out) {
    backend_.Linear({matrix, input, rows, out.as<float>()});
    return out.as<const float>();
  };

  // The products of x are neighbours, so that a backend can round it once for all.
  const float* decay_latents = project(weights.decay_down, x, decay_latents_);
  const float* gate_input = spec_.full_rank_gate ? x : project(weights.gate_down, x, gate_latents_);
  project(weights.strength, x, strengths_);
  for (std::size_t i = 0; i < inputs_.size(); ++i) project(weights.inputs[i], x, inputs_[i]);
  project(weights.gate_up, gate_input, gates_);
  project(weights.decay_up, decay_latents, decays_);
  tally_.Add(Input::kDecayLatent, decay_latents, rows);
  if (!spec_.full_rank_gate) tally_.Add(Input::kGateLatent, gate_input, rows);
  backend_.Kda(Recurrence(weights, step, layer, rows));
  if (step.records() != nullptr) CopyRecords(step, layer, rows, /*restores=*/false);
  return outputs_.as<float>();
}

void Kda::Replay(const KdaWeights& weights, const StepInputs& step, Index layer, Index rows) {
  CopyRecords(step, layer, rows, /*restores=*/true);
  KdaArgs args = Recurrence(weights, step, layer, rows);
  args.gates = args.decays;  // They shape only the output, which nothing reads.
  backend_.Kda(args);
}

KdaArgs Kda::Recurrence(const KdaWeights& weights, const StepInputs& step, Index layer,
                        Index rows) const {
  return {.spec = spec_,
          .vectors = weights.vectors,
          .epsilon = model_.norm_epsilon,
          .sequences = step.sequences(),
          .sequence_count = step.sequence_count(),
          .state_offset = layer * StateSize(spec_),
          .rows = rows,
          .inputs = {inputs_[0].as<float>(), inputs_[1].as<float>(), inputs_[2].as<float>()},
          .decays = decays_.as<float>(),
          .strengths = strengths_.as<float>(),
          .gates = gates_.as<float>(),
          .out = outputs_.as<float>()};
}

void Kda::CopyRecords(const StepInputs& step, Index layer, Index rows, bool restores) {
  const auto wide = [&](const Buffer& buffer) {
    return CopyRecordsArgs::Field{buffer.as<float>(), spec_.width()};
  };
  backend_.CopyRecords(
      {.fields = {wide(inputs_[0]), wide(inputs_[1]), wide(inputs_[2]), wide(decays_),
                  CopyRecordsArgs::Field{strengths_.as<float>(), spec_.heads}},
       .records = step.records(),
       .offset = RecordsAt(model_, layer),
       .rows = rows,
       .restores = restores});
}

}  // namespace kimi
