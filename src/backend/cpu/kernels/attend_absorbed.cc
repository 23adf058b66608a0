// Absorbed latent attention: all heads of a row share the cache as both keys and values.
#include "backend/cpu/kernels/flash.h"

namespace kimi::cpu::KIMI_ISA {
namespace {

// Selected positions are scattered, so each is asked for by itself.
void RequestRow(const AttentionSpan& span, Index position) {
  if (position >= span.end) return;
  const CacheLayer& cache = span.args.cache;
  const Index start = AddressOf(cache.Row(span.args.batch.Slot(span.row, position)));
  for (Index at = 0; at < cache.row_bytes(); at += 64)
    Prefetch<64, Cache::kSecondLevel>(start + at);
}

}  // namespace

void AttendAbsorbed(const AttentionSpan& span) {
  WithArithmetic(span.form, [&]<typename Arithmetic>(Arithmetic) {
    const MlaSpec& spec = span.args.spec;
    Arena arena(span.scratch, AbsorbedScratchBytes(spec, span.queries.count));
    float* row = arena.Take(span.args.cache.width);
    Flash<Arithmetic> flash(span,
                            {.key_dim = spec.latent_dim,
                             .rope_dim = spec.rope_dim,
                             .value_dim = spec.latent_dim,
                             .values_are_keys = true,
                             .position_step = 0},
                            arena);
    for (Index position = span.begin; position < span.end; position += kPageTokens) {
      const Index count = Min(kPageTokens, span.end - position);
      for (Index j = 0; j < count; ++j) {
        if (span.args.batch.page_bits == 0) RequestRow(span, position + j + kPageTokens);
        ReadCache(span, position + j, row);
        flash.Set(j, row, row + spec.latent_dim, row);
      }
      flash.Attend(position, count);
    }
    flash.Finish();
  });
}

}  // namespace kimi::cpu::KIMI_ISA
