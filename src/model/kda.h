#pragma once

#include <array>

#include "backend/backend.h"
#include "checkpoint/model_spec.h"
#include "checkpoint/model_weights.h"
#include "model/step.h"
#include "model/tally.h"

namespace kimi {

// Kimi Delta Attention. One object serves every layer.
class Kda {
 public:
  Kda(Backend& backend, const ModelSpec& spec, const Tally& tally)
      : backend_(backend), tally_(tally), model_(spec), spec_(spec.kda) {}

  // The floats of state that one layer keeps for a sequence, whatever its length.
  static Index StateSize(const KdaSpec& spec) { return spec.heads * KdaHeadState(spec); }

  // The floats that one layer records of a row that may be refused: the inputs of its recurrence.
  // 0 without drafts.
  static Index RecordSize(const ModelSpec& spec) {
    return spec.most_drafts > 0 ? 4 * spec.kda.width() + spec.kda.heads : 0;
  }

  // A layer's records take the place of its new state, of which they are a quarter in K3. If they
  // are larger, they follow all the states. This is the room for either, in floats.
  static Index RoomForState(const ModelSpec& spec);

  Status Reserve(Index max_rows);

  // Advances the state of a layer, which is counted among those of KDA. Returns the input of the
  // output projection, which is valid until the next call.
  const float* Forward(const KdaWeights& weights, const StepInputs& step, Index layer,
                       const float* x);

  // Does the same to the state from `rows` records.
  void Replay(const KdaWeights& weights, const StepInputs& step, Index layer, Index rows);

 private:
  KdaArgs Recurrence(const KdaWeights& weights, const StepInputs& step, Index layer,
                     Index rows) const;
  void CopyRecords(const StepInputs& step, Index layer, Index rows, bool restores);

  Backend& backend_;
  const Tally& tally_;
  const ModelSpec& model_;
  KdaSpec spec_;
  std::array<Buffer, 3> inputs_;
  Buffer decay_latents_;
  Buffer decays_;
  Buffer strengths_;
  Buffer gate_latents_;
  Buffer gates_;
  Buffer outputs_;
};

}  // namespace kimi
