#include "backend/cpu/attention.h"

#include <algorithm>
#include <cmath>

#include "base/errors.h"

namespace kimi::cpu {
namespace {

// Bounds both the rows and the spans of a pass, and so its memory: 38 MB for K2.
constexpr Index kPassRows = 128;
// Merging a span costs about as much as attending to a few positions.
constexpr Index kShortestSpan = 128;

Index WidestHeadVector(const MlaSpec& spec) {
  return RoundUp(std::max({spec.nope_dim, spec.latent_dim, spec.value_dim}), kTileCols);
}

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

Index Attention::DriverBytes(const MlaSpec& spec) {
  return std::max(kPassRows * StagedRowBytes(WidestHeadVector(spec)),
                  BytesOf<float>(spec.rope_dim));
}

Status Attention::Reserve(const MlaSpec& spec) {
  head_stride_ = RoundUp(spec.latent_dim + spec.rope_dim, kTileCols);
  row_stride_ = spec.heads * head_stride_ + 16;  // One head's rows use different cache sets.
  padded_heads_ = RoundUp(spec.heads, kAttentionHeads);
  spans_.reserve(kPassRows);
  const Index vectors = BytesOf<float>(kPassRows * row_stride_);
  const Index scalars = BytesOf<float>(kPassRows * padded_heads_);
  KIMI_ASSIGN_OR_RETURN(queries_, AllocateHost(vectors, "attention"));
  KIMI_ASSIGN_OR_RETURN(mixed_, AllocateHost(vectors, "attention"));
  KIMI_ASSIGN_OR_RETURN(peaks_, AllocateHost(scalars, "attention"));
  KIMI_ASSIGN_OR_RETURN(totals_, AllocateHost(scalars, "attention"));
  return {};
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
    void* slot = args.cache.Row(args.batch.Slot(row, position));
    if (args.cache.type == CacheType::kF32) {
      std::copy_n(latent, args.cache.width, static_cast<float*>(slot));
    } else {
      std::transform(latent, latent + args.cache.width, static_cast<std::uint16_t*>(slot),
                     [](float value) { return FloatToBf16(value); });
    }
  });
}

void Attention::Attend(const MlaAttendArgs& args) {
  const Index heads = args.spec.heads;
  const Index head_blocks = padded_heads_ / kAttentionHeads;
  for (Index first = 0; first < args.batch.rows; first += kPassRows) {
    const Pass pass{args, first, std::min(kPassRows, args.batch.rows - first)};
    CutSpans(pass);
    team_.ForEachRange(heads, 1, [&](Index begin, Index end, const Scratch& scratch) {
      for (Index head = begin; head < end; ++head) AbsorbQueries(pass, head, scratch);
    });
    team_.ForEach(std::ssize(spans_) * head_blocks, [&](Index task, const Scratch& scratch) {
      AttendSpan(pass, task / head_blocks, task % head_blocks * kAttentionHeads, scratch);
    });
    team_.ForEachRange(heads, 1, [&](Index begin, Index end, const Scratch& scratch) {
      for (Index head = begin; head < end; ++head) {
        MergeSpans(pass, head);
        ProjectValues(pass, head, scratch);
      }
    });
  }
}

void Attention::CutSpans(const Pass& pass) {
  spans_.clear();
  for (Index row = 0; row < pass.rows; ++row) {
    const Index length = pass.args.batch.positions[pass.first + row] + Index{1};
    const Index spans = std::min(kPassRows / pass.rows, CeilDiv(length, kShortestSpan));
    const Index step = RoundUp(CeilDiv(length, spans), kAttentionPositions);
    for (Index begin = 0; begin < length; begin += step) {
      spans_.push_back({row, begin, std::min(begin + step, length)});
    }
  }
}

void Attention::AbsorbQueries(const Pass& pass, Index head, const Scratch& scratch) const {
  const MlaSpec& spec = pass.args.spec;
  const Index query_dim = spec.nope_dim + spec.rope_dim;
  const float* queries = pass.args.queries + (pass.first * spec.heads + head) * query_dim;
  const Inputs x{Form::kFloat, queries, BytesOf<float>(spec.heads * query_dim), pass.rows};
  ApplyHead(pass.args.key_up.Transpose(), head, x, HeadVector(queries_, 0, head), row_stride_,
            scratch);
  for (Index row = 0; row < pass.rows; ++row) {
    std::copy_n(x.Row<float>(row) + spec.nope_dim, spec.rope_dim,
                HeadVector(queries_, row, head) + spec.latent_dim);
  }
}

void Attention::AttendSpan(const Pass& pass, Index span, Index first_head,
                           const Scratch& scratch) const {
  const auto [row, begin, end] = spans_[span];
  team_.kernels().attend({
      .args = pass.args,
      .row = pass.first + row,
      .begin = begin,
      .end = end,
      .heads = std::min(kAttentionHeads, pass.args.spec.heads - first_head),
      .stride = head_stride_,
      .queries = HeadVector(queries_, row, first_head),
      .mixed = HeadVector(mixed_, span, first_head),
      .peaks = peaks_.as<float>() + span * padded_heads_ + first_head,
      .totals = totals_.as<float>() + span * padded_heads_ + first_head,
      .scratch = scratch.kernel,
  });
}

void Attention::MergeSpans(const Pass& pass, Index head) const {
  const Index latent = pass.args.spec.latent_dim;
  const auto peak_of = [&](Index span) { return peaks_.as<float>()[span * padded_heads_ + head]; };
  for (Index first = 0, last = 0; first < std::ssize(spans_); first = last) {
    const Index row = spans_[first].row;
    float peak = peak_of(first);
    for (; last < std::ssize(spans_) && spans_[last].row == row; ++last) {
      peak = std::max(peak, peak_of(last));
    }
    float total = 0;
    for (Index span = first; span < last; ++span) {
      total += std::exp(peak_of(span) - peak) * totals_.as<float>()[span * padded_heads_ + head];
    }
    float* merged = HeadVector(queries_, row, head);
    std::fill_n(merged, latent, 0.0F);
    for (Index span = first; span < last; ++span) {
      team_.kernels().add_scaled(merged, std::exp(peak_of(span) - peak) / total,
                                 HeadVector(mixed_, span, head), latent);
    }
  }
}

void Attention::ProjectValues(const Pass& pass, Index head, const Scratch& scratch) const {
  const MlaSpec& spec = pass.args.spec;
  const Inputs x{Form::kFloat, HeadVector(queries_, 0, head), BytesOf<float>(row_stride_),
                 pass.rows};
  float* out = pass.args.out + (pass.first * spec.heads + head) * spec.value_dim;
  ApplyHead(pass.args.value_up, head, x, out, spec.heads * spec.value_dim, scratch);
}

// Applies one head's matrix to float inputs, on the calling thread.
void Attention::ApplyHead(const HeadMatrices& matrices, Index head, const Inputs& x, float* out,
                          Index out_stride, const Scratch& scratch) const {
  const Kernels& kernels = team_.kernels();
  const Matrix weights = matrices.Head(head);
  if (matrices.transposed) {
    // The kernel writes whole tiles, which could run into the next head's output.
    auto* padded = static_cast<float*>(scratch.driver);
    const Index stride = RoundUp(weights.cols, kTileCols) + 16;
    kernels.multiply_transposed({weights, x, padded, stride, scratch.kernel});
    for (Index i = 0; i < x.count; ++i) {
      std::copy_n(padded + i * stride, weights.cols, out + i * out_stride);
    }
    return;
  }
  const Inputs staged{team_.FormFor(weights), scratch.driver, StagedRowBytes(weights.cols),
                      x.count};
  for (Index i = 0; i < x.count; ++i) {
    kernels.stage(staged.form, x.Row<float>(i), 0, weights.cols, weights.cols,
                  static_cast<char*>(scratch.driver) + i * staged.row_bytes);
  }
  team_.MultiplyRows(weights, 0, weights.rows, staged, out, out_stride, false, scratch);
}

}  // namespace kimi::cpu
