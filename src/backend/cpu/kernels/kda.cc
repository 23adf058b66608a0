// One head of Kimi Delta Attention, from its projections to its gated output.
// Maths:    a chunk of tokens meets the state S in two matrix products. With D(j, i) the product of
//           the decays of tokens j + 1 to i, and D(i) that of all up to i:
//             u_i = beta_i (v_i - S^T (D(i) k_i) - sum_{j < i}  (k_i . D(j, i) k_j) u_j)
//             o_i =              S^T (D(i) q_i) + sum_{j <= i} (q_i . D(j, i) k_j) u_j
//             S   = D(last) S + sum_j (D(j, last) k_j) u_j^T
// Layout:   between its one read and its one write, the state is in panels of values, each of which
//           stays in the first-level cache for both products. A single token needs no such copy.
// Numerics: float32 in every precision. Decays are only ever multiplied together, never divided by,
//           so none is too strong; and u comes from forward substitution, so keys may be parallel.
// Reference: ReferenceBackend::Kda.
#include "backend/cpu/kernels/kda_tokens.h"
#include "backend/cpu/kernels/panel_product.h"

namespace kimi::cpu::KIMI_ISA {
namespace {

// The chunk of one, for a size that is whole vectors. Leaves o in place of the value.
void Step(const KdaTokens& tokens, Index size, const float* before, float* after, Arena arena) {
  constexpr int kKeys = 4;  // At a time.
  const float* query = tokens.Query(0);
  const float* key = tokens.Key(0);
  const float* decay = tokens.Decay(0);
  float* known = arena.Take(size);
  float* recalled = arena.Take(size);
  std::memset(known, 0, BytesOf<float>(size));
  std::memset(recalled, 0, BytesOf<float>(size));
  for (Index first = 0; first < size; first += kKeys) {
    Floats keys[kKeys];
    Floats queries[kKeys];
    Unroll<kKeys>([&](auto i) KIMI_INLINE_LAMBDA {
      keys[i] = Splat(key[first + i] * decay[first + i]);
      queries[i] = Splat(query[first + i] * decay[first + i]);
    });
    const float* rows = before + first * size;
    for (Index col = 0; col < size; col += kLanes) {
      Prefetch<kKeys * kVectorBytes>(AddressOf(rows + kKeys * col) + kPrefetchBytes);
      auto by_key = Load<Floats>(known + col);
      auto by_query = Load<Floats>(recalled + col);
      Unroll<kKeys>([&](auto i) KIMI_INLINE_LAMBDA {
        const auto state = Load<Floats>(rows + i * size + col);
        by_key += state * keys[i];
        by_query += state * queries[i];
      });
      Store(known + col, by_key);
      Store(recalled + col, by_query);
    }
  }

  Floats overlaps{};
  for (Index col = 0; col < size; col += kLanes) {
    overlaps += Load<Floats>(query + col) * Load<Floats>(key + col);
  }
  const float overlap = Sum(overlaps);
  float* update = known;
  float* value = tokens.Value(0);
  for (Index col = 0; col < size; col += kLanes) {
    const Floats u = (Load<Floats>(value + col) - Load<Floats>(known + col)) * tokens.Strength(0);
    Store(update + col, u);
    Store(value + col, Load<Floats>(recalled + col) + u * overlap);
  }

  for (Index row = 0; row < size; ++row, before += size, after += size) {
    const float kept = decay[row];
    const float added = key[row];
    for (Index col = 0; col < size; col += kLanes) {
      Prefetch<64>(AddressOf(after + col) + kPrefetchBytes / 4);
      Store(after + col, Load<Floats>(before + col) * kept + Load<Floats>(update + col) * added);
    }
  }
}

// The state, while chunks pass through it.
class ChunkedState {
 public:
  ChunkedState(const KdaTokens& tokens, Index size, Arena& arena)
      : tokens_(tokens),
        size_(size),
        panels_(arena.Take(RoundUp(size, kPanelCols) * size)),
        probes_(arena.Take(2 * kKdaChunk * tokens.stride())),
        decay_(arena.Take(tokens.cols())) {}

  // Null stands for zeros.
  void Read(const float* state) const {
    if (state == nullptr || size_ % kPanelCols != 0) {
      std::memset(panels_, 0, BytesOf<float>(RoundUp(size_, kPanelCols) * size_));
    }
    if (state == nullptr) return;
    ForEachPiece([&](Index at, float* piece, auto bytes)
                     KIMI_INLINE_LAMBDA { std::memcpy(piece, state + at, bytes); });
  }

  void Write(float* state) const {
    ForEachPiece([&](Index at, const float* piece, auto bytes)
                     KIMI_INLINE_LAMBDA { std::memcpy(state + at, piece, bytes); });
  }

  // Takes the first `count` of the tokens. Leaves each o in place of the value, and spoils the
  // keys.
  void Advance(Index count) {
    MakeProbes(count);
    RelateTokens(count);
    for (Index col = 0; col < size_; col += kPanelCols) {
      float* panel = panels_ + col * size_;
      MultiplyPanel<FloatArithmetic>({.rows = 2 * count,
                                      .depth = size_,
                                      .a = probes_,
                                      .a_stride = tokens_.stride(),
                                      .a_step = 1,
                                      .b = panel,
                                      .b_stride = kPanelCols,
                                      .c = recalled_[0],
                                      .c_stride = kPanelCols});
      Substitute(count, col);
      MultiplyPanel<FloatArithmetic>({.rows = size_,
                                      .depth = count,
                                      .a = tokens_.Key(0),
                                      .a_stride = 1,
                                      .a_step = tokens_.stride(),
                                      .b = updates_,
                                      .b_stride = kPanelCols,
                                      .c = panel,
                                      .c_stride = kPanelCols,
                                      .c_row_scales = decay_});
    }
  }

 private:
  // Calls body(offset in the plain state, the same place in the panels, bytes).
  template <typename Body>
  KIMI_INLINE void ForEachPiece(const Body& body) const {
    const Index size = size_;
    for (Index row = 0; row < size; ++row) {
      float* piece = panels_ + row * kPanelCols;
      Index col = 0;
      for (; col + kPanelCols <= size; col += kPanelCols) {
        body(row * size + col, piece + col * size, BytesOf<float>(kPanelCols));
      }
      if (col < size) body(row * size + col, piece + col * size, BytesOf<float>(size - col));
    }
  }

  // Rows 2i and 2i + 1 become D(i) k_i and D(i) q_i.
  void MakeProbes(Index count) const {
    const Index stride = tokens_.stride();
    for (Index col = 0; col < tokens_.cols(); col += kLanes) {
      Floats decay = Splat(1.0F);
      for (Index i = 0; i < count; ++i) {
        decay = WithoutTiny(decay * Load<Floats>(tokens_.Decay(i) + col));
        Store(probes_ + 2 * i * stride + col, decay * Load<Floats>(tokens_.Key(i) + col));
        Store(probes_ + (2 * i + 1) * stride + col, decay * Load<Floats>(tokens_.Query(i) + col));
      }
      Store(decay_ + col, decay);
    }
  }

  // Ages the keys token by token, so that key j is D(j, i) k_j when token i meets it.
  void RelateTokens(Index count) {
    const Index cols = tokens_.cols();
    const Index stride = tokens_.stride();
    for (Index i = 0; i < count; ++i) {
      const float* decay = tokens_.Decay(i);
      const float* key = tokens_.Key(i);
      const float* query = tokens_.Query(i);
      ForEachTile<4>(i, [&](Index first, auto tile) KIMI_INLINE_LAMBDA {
        constexpr int kKeys = decltype(tile)::value;
        float* earlier = tokens_.Key(first);
        Floats by_key[kKeys] = {};
        Floats by_query[kKeys] = {};
        for (Index col = 0; col < cols; col += kLanes) {
          const auto d = Load<Floats>(decay + col);
          const auto k = Load<Floats>(key + col);
          const auto q = Load<Floats>(query + col);
          Unroll<kKeys>([&](auto j) KIMI_INLINE_LAMBDA {
            const Floats aged = WithoutTiny(Load<Floats>(earlier + j * stride + col) * d);
            Store(earlier + j * stride + col, aged);
            by_key[j] += aged * k;
            by_query[j] += aged * q;
          });
        }
        Unroll<kKeys>([&](auto j) KIMI_INLINE_LAMBDA {
          key_overlaps_[i][first + j] = Sum(by_key[j]);
          query_overlaps_[i][first + j] = Sum(by_query[j]);
        });
      });
      Floats own{};
      for (Index col = 0; col < cols; col += kLanes) {
        own += Load<Floats>(key + col) * Load<Floats>(query + col);
      }
      query_overlaps_[i][i] = Sum(own);
    }
  }

  // u and o, for the panel of values from `col`.
  void Substitute(Index count, Index col) {
    for (Index i = 0; i < count; ++i) {
      const float* by_key = recalled_[2 * i];
      const float* by_query = recalled_[2 * i + 1];
      Floats known[2] = {Load<Floats>(by_key), Load<Floats>(by_key + kLanes)};
      Floats out[2] = {Load<Floats>(by_query), Load<Floats>(by_query + kLanes)};
      for (Index j = 0; j < i; ++j) {
        Unroll<2>([&](auto v) KIMI_INLINE_LAMBDA {
          known[v] += updates_[j][v] * key_overlaps_[i][j];
          out[v] += updates_[j][v] * query_overlaps_[i][j];
        });
      }
      Unroll<2>([&](auto v) KIMI_INLINE_LAMBDA {
        float* value = tokens_.Value(i) + col + v * kLanes;
        updates_[i][v] = (Load<Floats>(value) - known[v]) * tokens_.Strength(i);
        Store(value, out[v] + updates_[i][v] * query_overlaps_[i][i]);
      });
    }
  }

  Floats updates_[kKdaChunk][2];
  float recalled_[2 * kKdaChunk][kPanelCols];  // The probes times a panel.
  float key_overlaps_[kKdaChunk][kKdaChunk];
  float query_overlaps_[kKdaChunk][kKdaChunk];
  const KdaTokens& tokens_;
  Index size_;
  float* panels_;  // [values / kPanelCols][keys][kPanelCols]
  float* probes_;
  float* decay_;  // D(last)
};

}  // namespace

void KdaHead(const KdaArgs& args, const SequenceRows& sequence, Index head, void* scratch) {
  const Index size = args.spec.head_dim;
  const Index offset = args.state_offset + head * KdaHeadState(args.spec);
  const float* before = sequence.state_before != nullptr ? sequence.state_before + offset : nullptr;
  float* after = sequence.state_after + offset;
  Arena arena(scratch, KdaScratchBytes(args.spec));
  KdaTokens tokens(args, sequence, head, arena);
  tokens.LoadHistory(before != nullptr ? before + size * size : nullptr);

  if (sequence.rows == 1 && before != nullptr && size % kLanes == 0) {
    tokens.Read(sequence.first_row, 1);
    Step(tokens, size, before, after, arena);
    tokens.Write(sequence.first_row, 1);
  } else {
    ChunkedState state(tokens, size, arena);
    state.Read(before);
    for (Index done = 0; done < sequence.rows; done += kKdaChunk) {
      const Index first_row = sequence.first_row + done;
      const Index count = Min(kKdaChunk, sequence.rows - done);
      tokens.Read(first_row, count);
      state.Advance(count);
      tokens.Write(first_row, count);
    }
    state.Write(after);
  }
  tokens.SaveHistory(after + size * size);
}

}  // namespace kimi::cpu::KIMI_ISA
