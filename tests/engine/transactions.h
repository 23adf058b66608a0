// Checks that sequences survive being stopped at any point, on any backend.
#pragma once

#include <cstdint>

#include "engine/watched_engine.h"

namespace kimi::test {

// Cancels a recurrent model's prefill of 200 tokens in each layer and at every `stride` operations,
// and resumes it.
void ExpectCancelledPrefillsResume(const Target& target, Index stride);

// Makes each step of an Append() fail in turn, after all its work is done; and one for want of a
// snapshot.
void ExpectFailedCallsChangeNothing(const Target& target);

// Fills the recurrent state of every unused snapshot with NaN before each call.
void ExpectSlotsStartClean(const Target& target);

struct RandomWalk {
  bool recurrent;
  Index moves;
  std::uint32_t seed;
  bool reuse_prefixes = true;
};

// Makes random calls of every kind, some of them cancelled or failing midway, on several sequences
// in a pool that is too small for them. After each, the logits must equal a fresh run's on the CPU.
void ExpectRandomCallsEqualFreshRuns(const Target& target, const RandomWalk& walk);

}  // namespace kimi::test
