// Which rows a block of the token product takes, and which output each of its threads finishes.
#pragma once

#include "cuda/kernels/token_product.h"

namespace kimi::cuda {

__device__ inline unsigned operator/(unsigned number, Divisor divisor) {
  return __umulhi(2 * number, divisor.inverse);
}

// A block's share of a term. If gated, that is a run of the rows of all its matrices, end to end.
// Otherwise it is the same rows of each, and a pair has one from either half of them.
//
// Either way, its pair i is number first_pair + i of the matrices' pairs, of which each has `span`.
// A matrix's pair j has the rows first_row + j and `gap` more.
struct alignas(16) Share {
  Divisor span;
  int first_pair;
  int first_row;
  int gap;
  int items;
  int outputs;
  int matrices;
};

__device__ inline Share ShareOf(const TokenPlan& plan, int index, int matrices) {
  const TokenPlan::Term& term = plan.terms[index];
  const bool gated = plan.kind == TokenProduct::Kind::kGated;
  const unsigned unit = plan.unit_outputs();
  const unsigned units = ((gated ? matrices : 1) * term.outputs + unit - 1) / unit;
  const unsigned block = (blockIdx.x + gridDim.x - term.first_fuller) % gridDim.x;
  const unsigned each = units / gridDim.x;
  const unsigned fuller = units % gridDim.x;
  const int first = (block * each + min(block, fuller)) * unit;
  const int outputs = (each + (block < fuller)) * unit;
  const int half = outputs / 2;
  const int items = (gated ? outputs : matrices * half) * term.slices.value;
  return gated ? Share{Divisor::Of(term.outputs), first, 0, 0, items, outputs, matrices}
               : Share{Divisor::Of(half), 0, first, half, items, outputs, matrices};
}

struct Pair {
  int matrix;
  int row;  // The first.
};

__device__ inline Pair PairOf(const Share& share, unsigned pair) {
  const unsigned number = share.first_pair + pair;
  const int matrix = number / share.span;
  return {matrix, static_cast<int>(share.first_row + number - matrix * share.span.value)};
}

struct Output {
  int term;    // -1 for none.
  int number;  // In the block's share of it.
  int row;     // Unless gated.
};

// Unless gated, neighbouring threads have the two of a pair.
__device__ inline Output OwnOutput(const TokenPlan& plan, const Share* shares) {
  int number = threadIdx.x;
#pragma unroll 1
  for (int index = 0; index < plan.count - plan.joined; ++index) {
    const Share share = shares[index];
    if (number < share.outputs) {
      const int row = share.first_row + number / 2 + number % 2 * share.gap;
      const bool exists =
          plan.kind == TokenProduct::Kind::kGated || row < plan.terms[index].outputs;
      return {exists ? index : -1, number, row};
    }
    number -= share.outputs;
  }
  return {-1};
}

}  // namespace kimi::cuda
