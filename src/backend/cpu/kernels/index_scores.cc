// The indexer's scores: score[j] = sum_h weight[h] * max(query[h] . key[j], 0).
// Layout:   positions lie across the lanes of a panel, so summing heads needs no horizontal step.
// Work:     a panel of keys is packed once, and meets all heads of all rows in one product.
// Numerics: the products are in the attention's own arithmetic; the rest is float32.
// Reference: ReferenceBackend::SelectPositions.
#include "backend/cpu/kernels/arena.h"
#include "backend/cpu/kernels/entry_points.h"
#include "backend/cpu/kernels/panel_product.h"

namespace kimi::cpu::KIMI_ISA {
namespace {

// From the products of each head of each row with a panel of keys, to that panel's scores.
void SumHeads(const IndexSpan& span, const float* products, Index position) {
  const Index heads = span.args.spec.heads;
  const float* weights = span.args.head_weights + span.row * heads;
  for (Index row = 0; row < span.rows; ++row) {
    Floats sums[2] = {};
    for (Index head = 0; head < heads; ++head, ++weights, products += kPanelCols) {
      Unroll<2>([&](auto v) KIMI_INLINE_LAMBDA {
        sums[v] += Max(Floats{}, Load<Floats>(products + v * kLanes)) * *weights;
      });
    }
    float* out = span.scores + row * span.stride + position;
    Store(out, sums[0]);
    Store(out + kLanes, sums[1]);
  }
}

}  // namespace

void ScorePositions(const IndexSpan& span) {
  WithArithmetic(span.form, [&]<typename Arithmetic>(Arithmetic) {
    const SelectPositionsArgs& args = span.args;
    const Index size = args.spec.head_dim;
    const Index count = span.rows * args.spec.heads;
    const Index words = PackedWords<Arithmetic>(size);
    const Index stride = words + 16;
    Arena arena(span.scratch, IndexScratchBytes(args.spec, span.rows));
    float* queries = arena.Take(count * stride);
    float* scales = arena.Take(count);
    float* products = arena.Take(count * kPanelCols);
    float* key = arena.Take(size);
    float* packed = arena.Take(kLanes * words);
    const Panel<Arithmetic> keys{arena.Take(Panel<Arithmetic>::Size(size))};

    const float* first_query = args.queries + span.row * args.spec.heads * size;
    for (Index i = 0; i < count; ++i) {
      scales[i] = Arithmetic::Pack(first_query + i * size, size, queries + i * stride);
    }
    for (Index position = span.begin; position < span.end; position += kPanelCols) {
      const auto read = [&](Index j) {
        DecodeCacheRow(args.cache, args.batch.Slot(span.row, position + j), key);
        return key;
      };
      keys.Fill(Min(kPanelCols, span.end - position), size, read, packed);
      MultiplyPanel<Arithmetic>({.rows = count,
                                 .depth = CeilDiv(size, Arithmetic::kPerWord),
                                 .a = queries,
                                 .a_stride = stride,
                                 .a_step = 1,
                                 .b = keys.words(),
                                 .b_stride = kPanelCols,
                                 .c = products,
                                 .c_stride = kPanelCols,
                                 .a_scales = scales,
                                 .b_scales = keys.scales()});
      SumHeads(span, products, position);
    }
  });
}

}  // namespace kimi::cpu::KIMI_ISA
