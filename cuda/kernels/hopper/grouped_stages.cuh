// What the warps of the grouped product hand each other in shared memory.
//
//   Job    A tile of one expert's choices, and 256 rows of its weights.
//   Panel  Up to 128 bytes of each of those rows, as stored, and then 16 for their scales.
//   Slab   64 columns of the tile's rows of x, as wgmma's operand B.
//
// A multiplying warp has 32 neighbouring rows of a panel, as four eights. The first two are the
// halves of one wgmma's operand A, and the others of a second's. If gated, the eights come from
// gate and up in turn.
#pragma once

#include <iterator>

#include "cuda/kernels/decoders/decoder.cuh"
#include "cuda/kernels/hopper/grouped_product.h"
#include "cuda/kernels/hopper/tma.cuh"
#include "cuda/kernels/hopper/wgmma.cuh"

namespace kimi::cuda::hopper::grouped {

inline constexpr int kMultiplyingWarps = 8;
inline constexpr int kSlabWarps = 2;

inline constexpr int kPanelRows = kMultiplyingWarps * kWarp;
inline constexpr int kCodeBytes = 128;
inline constexpr int kPanelPitch = kCodeBytes + 16;
inline constexpr int kPanelBytes = kPanelRows * kPanelPitch;

inline constexpr int kSlabCols = kSwizzleBytes / 2;
inline constexpr int kSlabBytes = kGroupedRows * kSwizzleBytes;
inline constexpr int kBoxRows = 16;  // That TMA copies at once.

// A job of one panel is planned while the one before it loads, and the one before that multiplies.
inline constexpr int kJobs = 3;
inline constexpr int kMostPanels = 3;
inline constexpr int kMostSlabs = 5;

// As many as fit, but no more than one of Cubic's scales is sure to cover.
constexpr int PanelCols(Encoding encoding) {
  int cols = 256;
  while (LayoutOf(encoding).BytesFor(cols) > kCodeBytes) cols /= 2;
  return cols;
}

// The N that wgmma needs for a tile. Below the least, decoding sets the pace.
constexpr int WidthFor(int count) {
  if (count <= 32) return 32;
  return count > 64 && count <= 160 ? (count + 31) / 32 * 32 : (count + 15) / 16 * 16;
}

// The row of an eight that the lanes of this g decode, and the reverse. In this order, the four
// rows that half a warp loads 32 bytes of fall into different banks.
constexpr int RowOfEight(int g) { return g % 2 * 4 + (g & 2) + g / 4; }

// threadIdx.x, read anew. What the compiler derives from that variable, it works out before all
// loops and keeps, and no role has the registers to spare.
__device__ inline unsigned ThisThread() {
  unsigned thread;
  asm volatile("mov.u32 %0, %%tid.x;" : "=r"(thread));
  return thread;
}

// With a 64-bit offset, in one instruction.
template <typename Byte>
__device__ inline Byte* RowAt(Byte* first, unsigned row, unsigned row_bytes) {
  return first + std::uint64_t{row} * row_bytes;
}

struct Params {
  CUtensorMap x_map;  // Unless gated.
  GroupedProduct product;
  int passes;  // Jobs for each tile.
  int panels;  // In their ring,
  int slabs;   // and in theirs.

  constexpr int JobOutputs() const { return product.gated ? kPanelRows / 2 : kPanelRows; }
};

// How a row of weights is cut into panels.
struct Cuts {
  int cols;
  int code_bytes;
  int row_bytes;    // Of all panels' codes.
  int scale_bytes;  // 0 if there are none, or they go to the sums.
};

// The barriers of one stage of a ring. Whole warps call all but Init().
class Handover {
 public:
  __device__ void Init(int arrivals_to_fill, int warps_to_empty) {
    full_.Init(arrivals_to_fill);
    empty_.Init(warps_to_empty);
  }

  // Waits until the stage may be filled, and returns where to arrive when it is.
  __device__ Barrier& Claim(RingPlace at) {
    empty_.Wait(at.parity ^ 1);
    return full_;
  }

  __device__ void Await(RingPlace at) const { full_.Wait(at.parity); }

  __device__ void Release() {
    __syncwarp();
    if (IsElected()) empty_.Arrive();
  }

 private:
  Barrier full_;
  Barrier empty_;
};

struct Job {
  Handover handover;
  int width;  // N; or 0, after the block's last job.
  Encoding encoding;
  int first_output;
  int first_sorted;  // The place of a slab's first row in the sorted order.

  // For each row of a slab, its token if gated, and otherwise its choice. The rows that pad the
  // tile to its width come first, so that they lie over sorted rows that exist. They have -1, as
  // have those past the width.
  alignas(8) int rows[kGroupedRows];

  Cuts cuts;
  int scale_shifts[2];  // The log of how many panels share a scale, in even and odd eights.
  Bytes codes[kPanelRows];
  Bytes scales[kPanelRows];
  float sum_scales[kPanelRows];
};

// All but the slabs and the panels themselves.
struct Shared {
  Handover panels[kMostPanels];
  Handover slabs[kMostSlabs];
  Job jobs[kJobs];
};

// A warp's way through the block's jobs, as a range.
class Jobs {
 public:
  __device__ explicit Jobs(Shared& shared) : shared_(shared) {}

  __device__ Jobs begin() const { return *this; }
  __device__ std::default_sentinel_t end() const { return {}; }

  __device__ Job& operator*() const { return shared_.jobs[at_.stage]; }
  __device__ bool operator!=(std::default_sentinel_t /*end*/) const {
    (**this).handover.Await(at_);
    return Uniform((**this).width) != 0;
  }
  __device__ void operator++() {
    (**this).handover.Release();
    at_.Advance(kJobs);
  }

 private:
  Shared& shared_;
  RingPlace at_;
};

}  // namespace kimi::cuda::hopper::grouped
