// Grouped-query attention on random inputs, to run on any backend.
#pragma once

#include <array>
#include <vector>

#include "backend/backend.h"

namespace kimi::test {

// The published drafts' widths of head, and an odd one. The first is one rank's part.
inline const std::array kGqaShapes = {GqaSpec{6, 2, 64, 6, 1}, GqaSpec{2, 2, 128, 1},
                                      GqaSpec{3, 1, 10, 3}};

// In a narrow cache, a key that is rounded the other way moves by a whole step of its type.
constexpr double GqaTolerance(CacheType type) { return type == CacheType::kF32 ? 1e-5 : 1e-3; }

// Reserves the backend, caches a sequence on scattered pages, and attends with its last rows: in
// turn causally, to all, and within a window.
std::vector<float> AttendInGroups(Backend& backend, const GqaSpec& spec, CacheType type);

}  // namespace kimi::test
