#pragma once

#include "backend/cpu/partials.h"
#include "backend/cpu/team.h"

namespace kimi::cpu {

// Latent attention in its expanded form, for rows at consecutive positions of one sequence.
//
// A pass is two loops: by head and span of the positions, attend with all rows at once; by row,
// merge the spans.
class ExpandedAttention {
 public:
  ExpandedAttention(Team& team, const Partials& partials) : team_(team), partials_(partials) {}

  static Team::Needs ScratchNeeds(const MlaSpec& spec, Index max_rows);
  static Partials::Needs PartialNeeds(const MlaSpec& spec, Index max_rows);

  // Whether this form takes fewer operations than the absorbed one, for rows after `past`
  // positions.
  static bool Pays(const MlaSpec& spec, Index past, Index rows);

  // Rows [begin, end) of the batch.
  void Attend(const MlaAttendArgs& args, Index begin, Index end);

 private:
  void AttendPass(const MlaAttendArgs& args, Index first, Index rows);

  Team& team_;
  const Partials& partials_;  // By span, head and row.
};

}  // namespace kimi::cpu
