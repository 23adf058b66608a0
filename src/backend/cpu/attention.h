#pragma once

#include <vector>

#include "backend/cpu/team.h"
#include "backend/operations.h"

namespace kimi::cpu {

// Multi-head latent attention in its absorbed form, in passes over a bounded number of rows.
//
// A pass is three parallel loops: by head, fold key_up into the queries; by span of one row's
// positions, attend with all heads at once; by head, merge the spans and apply value_up. The fewer
// the rows, the more spans each is cut into, so that decoding one token keeps all threads busy.
class Attention {
 public:
  explicit Attention(Team& team) : team_(team) {}

  static Index DriverBytes(const MlaSpec& spec);
  Status Reserve(const MlaSpec& spec);

  void Append(const MlaAppendArgs& args);
  void Attend(const MlaAttendArgs& args);

 private:
  // Rows [first, first + rows) of the batch.
  struct Pass {
    const MlaAttendArgs& args;
    Index first;
    Index rows;
  };

  // Positions [begin, end) of a row of the pass.
  struct Span {
    Index row;
    Index begin;
    Index end;
  };

  void CutSpans(const Pass& pass);
  void AbsorbQueries(const Pass& pass, Index head, const Scratch& scratch) const;
  void AttendSpan(const Pass& pass, Index span, Index first_head, const Scratch& scratch) const;
  void MergeSpans(const Pass& pass, Index head) const;
  void ProjectValues(const Pass& pass, Index head, const Scratch& scratch) const;
  void ApplyHead(const HeadMatrices& matrices, Index head, const Inputs& x, float* out,
                 Index out_stride, const Scratch& scratch) const;

  // The vector of one head in `queries_` or `mixed_`.
  float* HeadVector(const Buffer& buffer, Index row, Index head) const {
    return buffer.as<float>() + row * row_stride_ + head * head_stride_;
  }

  Team& team_;
  Index head_stride_ = 0;
  Index row_stride_ = 0;
  Index padded_heads_ = 0;
  std::vector<Span> spans_;  // In the order of their rows.
  Buffer queries_;           // By row and head: the absorbed query, and later the merged latent.
  Buffer mixed_;             // By span and head.
  Buffer peaks_;             // [spans, padded_heads_]
  Buffer totals_;            // The same.
};

}  // namespace kimi::cpu
