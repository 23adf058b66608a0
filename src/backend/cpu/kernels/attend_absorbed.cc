// Absorbed latent attention: all heads of a row share the cache as both keys and values.
#include "backend/cpu/kernels/flash.h"

namespace kimi::cpu::KIMI_ISA {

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
        ReadCache(span, position + j, row);
        flash.Set(j, row, row + spec.latent_dim, row);
      }
      flash.Attend(position, count);
    }
    flash.Finish();
  });
}

}  // namespace kimi::cpu::KIMI_ISA
