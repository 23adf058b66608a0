#pragma once

#include <optional>
#include <vector>

#include "backend/operations.h"
#include "cuda/expanded_attention.h"
#include "cuda/products.h"
#include "cuda/stream.h"

namespace kimi::cuda {

// Multi-head latent attention: chooses a form and a kernel for each row, and owns their scratch
// memory, whose size does not depend on the length of any context.
//
// In `fast` with a bf16 cache, at widths that the tensor-core kernels cover, a sequence that brings
// many rows attends to an expanded copy of its cache, and all other rows to the cache itself with
// absorbed queries. Everything else is absorbed too, and computed in float32.
class Attention {
 public:
  Attention(Stream& stream, Products& products, Precision precision)
      : stream_(stream), products_(products), precision_(precision), expanded_(stream, products) {}

  Status Reserve(const ModelSpec& spec, Index max_rows);

  // Says that what a batch points to may have changed.
  void BeginStep() { known_batch_.reset(); }

  void Append(const MlaAppendArgs& args);

  // With more than kGraphRows rows, the first call of a step waits for the stream. Any sums are as
  // for a Tallier.
  void Attend(const MlaAttendArgs& args, double* latents = nullptr);

  // One after the other, in as few launches as can be.
  void AppendAndAttend(const MlaAppendArgs& append, const MlaAttendArgs& attend);

 private:
  // Neighbouring rows of a batch that take the same form.
  struct Run {
    Index first_row;
    Index rows;
    Index sequences;
    Index first_position;
    bool expanded;  // If so, there is one sequence.
  };

  bool CanDecode(const MlaSpec& spec) const;
  bool CanDecode(const MlaAttendArgs& args) const;
  bool Fuses(const HeadMatrices& matrices, Index rows) const;
  Status ReserveAbsorbed(const ModelSpec& spec, Index rows);

  // Fills `runs_`, unless they already describe `batch`. Returns whether it could.
  bool FindRuns(const BatchRows& batch);

  void AttendPlain(const MlaAttendArgs& args, double* latents);
  void AttendAbsorbed(const MlaAttendArgs& args, Index rows_per_sequence, double* latents);

  // One pass of that. There may be an `append` to do first only if key_up Fuses().
  void Decode(const MlaAttendArgs& args, Index rows_per_sequence, const MlaAppendArgs* append,
              double* latents);

  // The products before and after an absorbed kernel, to `absorbed_` and from `mixed_`.
  void AbsorbKeys(const MlaAttendArgs& args, Element element);
  void ApplyValues(const MlaAttendArgs& args, Element element, double* latents);

  Stream& stream_;
  Products& products_;
  Precision precision_;
  bool can_expand_ = false;  // The target's cache. A draft's blocks are too short for that.

  Buffer absorbed_;  // Both [rows of a pass, heads, latent].
  Buffer mixed_;     // Or the scratch memory of the kernel that applies value_up as it merges.
  Buffer decode_scratch_;
  Buffer arrivals_;

  ExpandedAttention expanded_;

  Buffer host_batch_;  // Positions, then table starts.
  std::optional<BatchRows> known_batch_;
  std::vector<Run> runs_;
};

}  // namespace kimi::cuda
