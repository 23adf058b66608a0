// Grouped-query attention, in float32 whatever the precision.
#pragma once

#include "backend/cpu/team.h"
#include "backend/operations.h"

namespace kimi::cpu {

Team::Needs GqaScratchNeeds(const GqaSpec& spec);

void Append(Team& team, const GqaAppendArgs& args);
void Attend(Team& team, const GqaAttendArgs& args);

}  // namespace kimi::cpu
