#pragma once

#include "backend/cpu/absorbed_attention.h"
#include "backend/cpu/expanded_attention.h"
#include "backend/operations.h"

namespace kimi::cpu {

// Multi-head latent attention. Each sequence of a batch takes whichever form is cheaper for it.
class Attention {
 public:
  explicit Attention(Team& team) : team_(team) {}

  static Team::Needs ScratchNeeds(const MlaSpec& spec, Index max_rows);
  Status Reserve(const MlaSpec& spec, Index max_rows);

  void Append(const MlaAppendArgs& args);
  void Attend(const MlaAttendArgs& args);
  void Tally(const MlaAttendArgs& args, double* latents) {
    absorbed_.Attend(args, 0, args.batch.rows, latents);
  }

 private:
  Team& team_;
  Partials partials_;
  AbsorbedAttention absorbed_{team_, partials_};
  ExpandedAttention expanded_{team_, partials_};
};

}  // namespace kimi::cpu
