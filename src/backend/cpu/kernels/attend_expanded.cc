// Expanded latent attention: one head's keys and values are made from the cache a page at a time,
// used by all rows while they are in the processor's cache, and never stored.
// Numerics: key_up and value_up are decoded and multiplied in the attention's own arithmetic,
//           whatever their encoding and whichever way round they are stored.
#include "backend/cpu/kernels/flash.h"

namespace kimi::cpu::KIMI_ISA {
namespace {

// One head's key_up or value_up, as panels.
template <typename Arithmetic>
class Expansion {
 public:
  Expansion(const HeadMatrices& matrices, Index head, Arena& arena)
      : inputs_(matrices.transposed ? matrices.head_rows : matrices.stored.cols),
        outputs_(matrices.transposed ? matrices.stored.cols : matrices.head_rows),
        stride_(RoundUp(outputs_, kPanelCols) + 16),
        panels_(arena.Take(CeilDiv(outputs_, kPanelCols) * Panel<Arithmetic>::Size(inputs_))),
        out_(arena.Take(kPageTokens * stride_)) {
    Arena temporary = arena;
    const Index stride = RoundUp(inputs_, kUnitCols) + 16;
    float* packed = temporary.Take(kLanes * stride);
    float* rows = temporary.Take(RoundUp(outputs_, 4) * stride);
    Decode(matrices, matrices.first_row + head * matrices.head_stride, rows, stride);
    for (Index first = 0; first < outputs_; first += kPanelCols) {
      const auto row = [&](Index i) { return rows + (first + i) * stride; };
      PanelAt(first).Fill(Min(kPanelCols, outputs_ - first), inputs_, row, packed);
    }
  }

  // Expands `count` packed latents.
  void Apply(const float* latents, Index stride, const float* scales, Index count) {
    for (Index first = 0; first < outputs_; first += kPanelCols) {
      MultiplyPanel<Arithmetic>({.rows = count,
                                 .depth = CeilDiv(inputs_, Arithmetic::kPerWord),
                                 .a = latents,
                                 .a_stride = stride,
                                 .a_step = 1,
                                 .b = PanelAt(first).words(),
                                 .b_stride = kPanelCols,
                                 .c = out_ + first,
                                 .c_stride = stride_,
                                 .a_scales = scales,
                                 .b_scales = PanelAt(first).scales()});
    }
  }

  const float* Result(Index j) const { return out_ + j * stride_; }

 private:
  Panel<Arithmetic> PanelAt(Index first) const {
    return {panels_ + first / kPanelCols * Panel<Arithmetic>::Size(inputs_)};
  }

  // Writes the matrix as [outputs][stride].
  void Decode(const HeadMatrices& matrices, Index first_row, float* rows, Index stride) {
    if (!matrices.transposed) {
      for (Index i = 0; i < outputs_; ++i) {
        DecodeFloats(matrices.stored, first_row + i, 0, inputs_, rows + i * stride);
      }
      return;
    }
    for (Index first = 0; first < inputs_; first += kLanes) {
      for (Index i = 0; i < Min(kLanes, inputs_ - first); ++i) {
        DecodeFloats(matrices.stored, first_row + first + i, 0, outputs_, out_ + i * stride_);
      }
      TransposeRows(out_, stride_, outputs_, rows + first, stride);
    }
  }

  Index inputs_;
  Index outputs_;
  Index stride_;
  float* panels_;
  float* out_;  // [kPageTokens][stride_]
};

}  // namespace

void AttendExpanded(const AttentionSpan& span, Index head) {
  WithArithmetic(span.form, [&]<typename Arithmetic>(Arithmetic) {
    const MlaSpec& spec = span.args.spec;
    Arena arena(span.scratch, ExpandedScratchBytes(spec, span.queries.count));
    Expansion<Arithmetic> keys(span.args.key_up, head, arena);
    Expansion<Arithmetic> values(span.args.value_up, head, arena);
    const Index stride = PackedWords<Arithmetic>(spec.latent_dim) + 16;
    float* row = arena.Take(span.args.cache.width);
    float* latents = arena.Take(kPageTokens * stride);
    float* ropes = arena.Take(kPageTokens * spec.rope_dim);
    Flash<Arithmetic> flash(span,
                            {.key_dim = spec.nope_dim,
                             .rope_dim = spec.rope_dim,
                             .value_dim = spec.value_dim,
                             .values_are_keys = false,
                             .position_step = 1},
                            arena);

    for (Index position = span.begin; position < span.end; position += kPageTokens) {
      const Index count = Min(kPageTokens, span.end - position);
      float scales[kPageTokens];
      for (Index j = 0; j < count; ++j) {
        ReadCache(span, position + j, row);
        scales[j] = Arithmetic::Pack(row, spec.latent_dim, latents + j * stride);
        std::memcpy(ropes + j * spec.rope_dim, row + spec.latent_dim,
                    BytesOf<float>(spec.rope_dim));
      }
      keys.Apply(latents, stride, scales, count);
      values.Apply(latents, stride, scales, count);
      for (Index j = 0; j < count; ++j) {
        flash.Set(j, keys.Result(j), ropes + j * spec.rope_dim, values.Result(j));
      }
      flash.Attend(position, count);
    }
    flash.Finish();
  });
}

}  // namespace kimi::cpu::KIMI_ISA
