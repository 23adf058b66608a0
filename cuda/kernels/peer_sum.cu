// x = the sum of all ranks' x, and then perhaps out = RmsNorm(x), after one trip across the link.
// Layout:   a value travels in a 64-bit word with a tag, the number of sums that have used its
//           piece. An inbox is [piece, tag % 2, sender, 256] words, and a piece is always sent
//           whole.
// Work:     a block draws a ticket. The first tickets each send a piece to all peers, await theirs
//           and add. The rest each norm a piece, whose sums and squares are relayed to them.
// Ordering: a word is stored and loaded at once, at system scope, so there is no flag and no fence.
//           A sender reuses a place two tags later. By then it has had the receiver's words with
//           the tag between, and those were sent after the kernel that read the place had ended.
// Progress: a block waits only for earlier tickets, and for what the peers' blocks with its own
//           ticket send before they wait. So one resident block on each GPU is enough.
// Numerics: float32, in the order of the ranks. Reference: NCCL, and that sum on the host.
#include "cuda/kernels/common.cuh"
#include "cuda/kernels/peer_sum.h"

namespace kimi::cuda {
namespace {

constexpr int kThreads = kPieceValues / 2;
constexpr int kRanksAtOnce = 8;
constexpr unsigned kTriesBeforeAsking = 1024;  // A look at the host's memory crosses PCIe.
constexpr unsigned kRelayed = 1;               // The tag of words that their reader clears.
static_assert(kMaxNormedWidth == kThreads * kPieceValues, "a thread relays squares to one piece");

// A thread's two values. Each word has a tag, since only 64 bits are sure to arrive together.
struct alignas(16) Pair {
  std::uint64_t words[2];

  __device__ static Pair Of(float2 values, unsigned tag) {
    const std::uint64_t high = std::uint64_t{tag} << 32;
    return {{high | __float_as_uint(values.x), high | __float_as_uint(values.y)}};
  }
  __device__ bool Has(unsigned tag) const {
    return ((static_cast<unsigned>(words[0] >> 32) ^ tag) |
            (static_cast<unsigned>(words[1] >> 32) ^ tag)) == 0;
  }
  __device__ float value(int i) const { return __uint_as_float(static_cast<unsigned>(words[i])); }
};

// What a rank keeps for one piece.
struct Desk {
  Pair relay[2][kThreads];  // Its sums; and the sum of squares of each piece of its row.
  alignas(128) unsigned tag;
};

// A Desk for each piece follows it.
struct alignas(128) Ledger {
  unsigned tickets;
  unsigned lost;  // A wait was given up, so what this rank has is not fit to be sent.
};

struct Params {
  PeerLinks links;
  Block blocks[2];
  int first_pieces[3];  // Of each block, and their end.
  int normed;           // Which block, or -1.
  RmsNormArgs norm;
};

// A thread's part of a piece: the values at `col` and `col + kThreads`, at any alignment.
struct Piece {
  __device__ Piece(const Params& params, int piece)
      : block(piece < params.first_pieces[1] ? 0 : 1),
        width(static_cast<int>(params.blocks[block].width)),
        in_row((width + kPieceValues - 1) / kPieceValues) {
    const unsigned in_block = piece - params.first_pieces[block];
    index = static_cast<int>(in_block % in_row);
    row_start = Index{in_block / in_row} * width;
    col = index * kPieceValues + static_cast<int>(threadIdx.x);
  }

  // Volatile, since a norm in place writes what another block has read, with no fence between.
  __device__ float2 Load(const volatile float* rows) const {
    rows += row_start + col;
    return {col < width ? rows[0] : 0, col + kThreads < width ? rows[kThreads] : 0};
  }
  __device__ void Store(volatile float* rows, float2 values) const {
    rows += row_start + col;
    if (col < width) rows[0] = values.x;
    if (col + kThreads < width) rows[kThreads] = values.y;
  }

  int block;
  int width;
  int in_row;  // The number of pieces.
  int index;   // Among those.
  Index row_start;
  int col;
};

__device__ Ledger* LedgerOf(const PeerLinks& links) { return static_cast<Ledger*>(links.ledger); }
__device__ Desk* DeskOf(const PeerLinks& links, int piece) {
  return reinterpret_cast<Desk*>(LedgerOf(links) + 1) + piece;
}

__device__ unsigned Peek(const volatile unsigned* word) { return *word; }

__device__ void Post(Pair* to, Pair pair) {
  asm volatile("st.relaxed.sys.global.v2.b64 [%0], {%1, %2};" ::"l"(to), "l"(pair.words[0]),
               "l"(pair.words[1])
               : "memory");
}

// Loads `from[i * kThreads]` into each of `pairs` that lacks the tag, until none does or the host
// gives up. The loads of one try go out together.
template <int kCount>
__device__ void Await(const PeerLinks& links, const Pair* from, unsigned tag,
                      Pair (&pairs)[kCount]) {
#pragma unroll 1
  for (unsigned tries = 1;; ++tries) {
    bool complete = true;
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      const bool missing = !pairs[i].Has(tag);
      complete &= !missing;
      asm volatile(
          "{ .reg .pred p; setp.ne.b32 p, %3, 0;"
          " @p ld.relaxed.sys.global.v2.b64 {%0, %1}, [%2]; }"
          : "+l"(pairs[i].words[0]), "+l"(pairs[i].words[1])
          : "l"(from + i * kThreads), "r"(static_cast<int>(missing))
          : "memory");
    }
    if (complete) return;
    if (tries % kTriesBeforeAsking == 0 && Peek(links.given_up) != 0) {
      atomicExch(&LedgerOf(links)->lost, 1);
      return;
    }
  }
}

__device__ float2 SumOverRanks(const PeerLinks& links, int piece, float2 own) {
  Desk* desk = DeskOf(links, piece);
  const unsigned tag = desk->tag + 1;
  const Index first = (2 * Index{piece} + tag % 2) * links.ranks * kThreads + threadIdx.x;
  const auto inbox = [&](int of, int sender) {
    return static_cast<Pair*>(links.inboxes[of]) + first + sender * kThreads;
  };
  // Each rank starts with another peer.
  for (int i = links.place + 1; i < links.place + links.ranks; ++i) {
    Post(inbox(i < links.ranks ? i : i - links.ranks, links.place), Pair::Of(own, tag));
  }
  __syncthreads();
  if (threadIdx.x == 0) desk->tag = tag;

  const float2 nothing{-0.F, -0.F};  // Adding it changes no value, not even the other zero.
  float2 sum = nothing;
#pragma unroll 1
  for (int base = 0; base < links.ranks; base += kRanksAtOnce) {
    Pair pairs[kRanksAtOnce];
#pragma unroll
    for (int i = 0; i < kRanksAtOnce; ++i) {
      const bool is_own = base + i == links.place;
      const bool awaited = !is_own && base + i < links.ranks;
      pairs[i] = Pair::Of(is_own ? own : nothing, awaited ? ~tag : tag);
    }
    Await(links, inbox(links.place, base), tag, pairs);
#pragma unroll
    for (const Pair& pair : pairs) sum = {sum.x + pair.value(0), sum.y + pair.value(1)};
  }
  return sum;
}

__device__ void SumPiece(const Params& params, int number) {
  const Piece piece(params, number);
  float* x = params.blocks[piece.block].data;
  const float2 sum = SumOverRanks(params.links, number, piece.Load(x));
  if (piece.block != params.normed) return piece.Store(x, sum);

  Post(&DeskOf(params.links, number)->relay[0][threadIdx.x], Pair::Of(sum, kRelayed));
  if (params.norm.out != x) piece.Store(x, sum);
  const float squares = BlockSum(fmaf(sum.x, sum.x, sum.y * sum.y));
  if (threadIdx.x < piece.in_row) {
    Desk* neighbour = DeskOf(params.links, number - piece.index + threadIdx.x);
    Post(&neighbour->relay[1][piece.index], Pair::Of({squares, 0}, kRelayed));
  }
}

__device__ void NormPiece(const Params& params, int number) {
  const Piece piece(params, number);
  const RmsNormArgs& norm = params.norm;
  const auto weight = [&](int col) {
    return col < piece.width ? LoadFloat(norm.weight.data, norm.weight.encoding, col) : 0;
  };
  const float2 weights{weight(piece.col), weight(piece.col + kThreads)};

  Pair* relay = &DeskOf(params.links, number)->relay[0][threadIdx.x];
  const bool has_squares = threadIdx.x < piece.in_row;
  Pair pairs[] = {{}, Pair::Of({}, has_squares ? 0 : kRelayed)};
  Await(params.links, relay, kRelayed, pairs);
  Post(relay, {});
  if (has_squares) Post(relay + kThreads, {});

  const float mean = __fdividef(BlockSum(pairs[1].value(0)), static_cast<float>(piece.width));
  const float inverse_rms = rsqrtf(mean + norm.epsilon);
  piece.Store(norm.out, {pairs[0].value(0) * weights.x * inverse_rms,
                         pairs[0].value(1) * weights.y * inverse_rms});
}

__global__ void __launch_bounds__(kThreads) PeerSumKernel(const __grid_constant__ Params params) {
  __shared__ int ticket;
  Ledger* ledger = LedgerOf(params.links);
  WaitForPrevious();
  const bool lost = threadIdx.x == kWarp && Peek(&ledger->lost) != 0;  // Beside the draw.
  if (threadIdx.x == 0) ticket = static_cast<int>(atomicInc(&ledger->tickets, gridDim.x - 1));
  if (__syncthreads_or(lost) != 0) return;

  const int pieces = params.first_pieces[2];
  if (ticket < pieces) return SumPiece(params, ticket);
  NormPiece(params, params.first_pieces[params.normed] + ticket - pieces);
}

}  // namespace

Index InboxBytes(int pieces, int ranks) {
  return BytesOf<Pair>(Index{pieces} * 2 * ranks * kThreads);
}

Index LedgerBytes(int pieces) { return BytesOf<Ledger>(1) + BytesOf<Desk>(pieces); }

void LaunchPeerSum(Stream& stream, const PeerLinks& links, const SumArgs& sum,
                   const RmsNormArgs* norm) {
  Params params{.links = links, .normed = -1};
  Index blocks = 0;
  for (int i = 0; i < 2; ++i) {
    const Block& block = params.blocks[i] = sum.blocks[i];
    const auto pieces = static_cast<int>(PiecesOf(block));
    params.first_pieces[i + 1] = params.first_pieces[i] + pieces;
    if (norm == nullptr || norm->x != block.data || pieces == 0) continue;
    params.normed = i;
    params.norm = *norm;
    blocks = pieces;
  }
  stream.Launch(PeerSumKernel, {dim3(params.first_pieces[2] + blocks), kThreads}, params);
}

}  // namespace kimi::cuda
