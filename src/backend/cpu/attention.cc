#include "backend/cpu/attention.h"

#include <algorithm>
#include <cmath>

#include "backend/cpu/batches.h"
#include "base/errors.h"

namespace kimi::cpu {
namespace {

// `turns` holds a cosine and a sine for each pair.
void Rotate(const float* turns, float* x, Index count) {
  for (Index i = 0; i < count; i += 2) {
    const float first = x[i];
    const float second = x[i + 1];
    x[i] = first * turns[i] - second * turns[i + 1];
    x[i + 1] = first * turns[i + 1] + second * turns[i];
  }
}

}  // namespace

Team::Needs Attention::ScratchNeeds(const MlaSpec& spec, Index max_rows) {
  Team::Needs needs{.rows = max_rows, .driver_bytes = BytesOf<float>(spec.rope_dim)};
  needs.Cover(AbsorbedAttention::ScratchNeeds(spec));
  needs.Cover(ExpandedAttention::ScratchNeeds(spec, max_rows));
  return needs;
}

Status Attention::Reserve(const MlaSpec& spec, Index max_rows) {
  const Partials::Needs absorbed = AbsorbedAttention::PartialNeeds(spec);
  const Partials::Needs expanded = ExpandedAttention::PartialNeeds(spec, max_rows);
  KIMI_RETURN_IF_ERROR(partials_.Reserve(team_, {std::max(absorbed.slots, expanded.slots),
                                                 std::max(absorbed.values, expanded.values)}));
  return absorbed_.Reserve(spec);
}

void Attention::Append(const MlaAppendArgs& args) {
  const MlaSpec& spec = args.spec;
  team_.ForEach(args.batch.rows, [&](Index row, const Scratch& scratch) {
    const Index position = args.batch.positions[row];
    auto* turns = static_cast<float*>(scratch.driver);
    for (Index i = 0; i < spec.rope_dim; i += 2) {
      const float angle = static_cast<float>(position) * args.rotation.frequencies[i / 2];
      turns[i] = std::cos(angle) * args.rotation.magnitude;
      turns[i + 1] = std::sin(angle) * args.rotation.magnitude;
    }
    for (Index head = 0; head < spec.heads; ++head) {
      float* query = args.queries + (row * spec.heads + head) * (spec.nope_dim + spec.rope_dim);
      Rotate(turns, query + spec.nope_dim, spec.rope_dim);
    }

    float* latent = args.latents + row * args.cache.width;
    team_.kernels().rms_norm(args.latent_norm, args.epsilon, latent, latent);
    Rotate(turns, latent + spec.latent_dim, spec.rope_dim);
    WriteCacheRow(args.cache, args.batch, row, latent);
  });
}

void Attention::Attend(const MlaAttendArgs& args) {
  const BatchRows& batch = args.batch;
  Index done = 0;
  for (Index first = 0, end = 0; first < batch.rows; first = end) {
    end = EndOfRun(batch, first);
    if (!ExpandedAttention::Pays(args.spec, batch.positions[first], end - first)) continue;
    absorbed_.Attend(args, done, first);
    expanded_.Attend(args, first, end);
    done = end;
  }
  absorbed_.Attend(args, done, batch.rows);
}

}  // namespace kimi::cpu
