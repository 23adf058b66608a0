#pragma once

#include <vector>

#include "backend/cpu/partials.h"
#include "backend/cpu/team.h"

namespace kimi::cpu {

// Latent attention in its absorbed form, for any rows, in passes over a bounded number of them.
//
// A pass is three loops: by head, fold key_up into the queries; by span of one row's positions,
// attend with many heads at once; by head, merge the spans and apply value_up. The fewer the rows,
// the more spans each is cut into, so that decoding one token keeps all threads busy.
class AbsorbedAttention {
 public:
  AbsorbedAttention(Team& team, const Partials& partials) : team_(team), partials_(partials) {}

  static Team::Needs ScratchNeeds(const MlaSpec& spec);
  static Partials::Needs PartialNeeds(const MlaSpec& spec);
  Status Reserve(const MlaSpec& spec);

  // Rows [begin, end) of the batch. Any sums are as for a Tallier.
  void Attend(const MlaAttendArgs& args, Index begin, Index end, double* latents = nullptr);

 private:
  // Rows [first, first + rows) of the batch.
  struct Pass {
    const MlaAttendArgs& args;
    Index first;
    Index rows;
    double* latents;
  };

  // Positions [begin, end) of a row of the pass.
  struct Span {
    Index row;
    Index begin;
    Index end;
  };

  void CutSpans(const Pass& pass);
  void AbsorbQueries(const Pass& pass, Index head, const Scratch& scratch) const;
  void AttendSpans(const Pass& pass);
  void ProjectValues(const Pass& pass, Index head, const Scratch& scratch) const;
  void ApplyHead(const HeadMatrices& matrices, Index head, const Inputs& x, float* out,
                 Index out_stride, const Scratch& scratch) const;

  float* Query(Index row, Index head) const {
    return queries_.as<float>() + row * row_stride_ + head * head_stride_;
  }

  Team& team_;
  const Partials& partials_;  // By span and head.
  Index head_stride_ = 0;
  Index row_stride_ = 0;
  std::vector<Span> spans_;  // In the order of their rows.
  Buffer queries_;           // By row and head: the absorbed query, and later the merged latent.
};

}  // namespace kimi::cpu
