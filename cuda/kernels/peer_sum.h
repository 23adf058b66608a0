// The sum over the ranks of a stage, through each other's memory.
#pragma once

#include "backend/communicator.h"
#include "backend/operations.h"
#include "cuda/stream.h"

namespace kimi::cuda {

inline constexpr int kMaxPeers = 32;

// Each row travels in pieces of this many values.
inline constexpr int kPieceValues = 256;
inline constexpr Index kMaxNormedWidth = Index{128} * kPieceValues;

inline Index PiecesOf(const Block& block) {
  return block.rows * CeilDiv(block.width, kPieceValues);
}

// For sums of up to `pieces`. Both start as zeros.
Index InboxBytes(int pieces, int ranks);
Index LedgerBytes(int pieces);

// How one rank reaches the others.
struct PeerLinks {
  void* inboxes[kMaxPeers];  // Of all ranks, by place.
  int place;
  int ranks;
  void* ledger;              // This rank's alone.
  const unsigned* given_up;  // In the host's memory. Once it is not 0, no kernel waits for long.
};

// All ranks launch the same sums in the same order, each with or without a norm. That is of a whole
// block, and writes either over it or clear of both.
void LaunchPeerSum(Stream& stream, const PeerLinks& links, const SumArgs& sum,
                   const RmsNormArgs* norm);

}  // namespace kimi::cuda
