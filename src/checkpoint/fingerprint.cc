#include "checkpoint/fingerprint.h"

#include <algorithm>
#include <vector>

#include "base/bytes.h"
#include "base/mapped_file.h"
#include "encoding/columns.h"

namespace kimi {
namespace {

constexpr Index kBudgetBytes = Index{1} << 30;
constexpr Index kPieceBytes = 4096;

std::vector<std::byte> Describe(const ModelSpec& spec) {
  std::vector<std::byte> bytes;
  PutNumbers(bytes, spec.vocab_size, spec.hidden_size, spec.dense_width, spec.norm_epsilon,
             spec.activation.gate_cap, spec.activation.up_cap, spec.residual_block);
  const MlaSpec& mla = spec.mla;
  PutNumbers(bytes, mla.heads, mla.query_rank, mla.latent_dim, mla.nope_dim, mla.rope_dim,
             mla.value_dim, mla.gated);
  const MoeSpec& moe = spec.moe;
  PutNumbers(bytes, moe.experts, moe.experts_per_token, moe.expert_width, moe.shared_width,
             moe.groups, moe.groups_per_token, moe.normalize_weights, moe.routed_scale,
             moe.latent_dim, moe.latent_norm);
  const IndexerSpec& indexer = spec.indexer;
  PutNumbers(bytes, indexer.heads, indexer.head_dim, indexer.top_k, indexer.norm_epsilon);
  const KdaSpec& kda = spec.kda;
  PutNumbers(bytes, kda.heads, kda.head_dim, kda.taps, kda.least_log_decay, kda.full_rank_gate);
  for (const LayerSpec& layer : spec.layers) {
    PutNumbers(bytes, layer.moe, layer.mixer == Mixer::kKda, layer.mixer == Mixer::kSparseMla);
  }
  return bytes;
}

// The most that may be read of each array, for all of them to keep to the budget.
Index ShareOfEach(const ModelWeights& weights) {
  std::vector<Index> sizes;
  ForEachMatrix(weights, [&](Part /*part*/, const Matrix& matrix) {
    for (const auto array : matrix.Storage()) sizes.push_back(std::ssize(array));
  });
  std::ranges::sort(sizes);
  Index bytes = kBudgetBytes;
  Index arrays = std::ssize(sizes);
  for (const Index size : sizes) {
    if (size > bytes / arrays) return std::max(bytes / arrays, kPieceBytes);
    bytes -= size;
    --arrays;
  }
  return kBudgetBytes;
}

using ByteRange = std::span<const std::uint8_t>;

std::vector<ByteRange> SampleOf(ByteRange array, Index share) {
  if (std::ssize(array) <= share) return {array};
  const Index count = share / kPieceBytes;
  const Index last = std::ssize(array) - kPieceBytes;
  std::vector<ByteRange> pieces;
  pieces.reserve(count);
  for (Index i = 0; i < count; ++i) {
    pieces.push_back(array.subspan(i * last / std::max<Index>(count - 1, 1), kPieceBytes));
  }
  return pieces;
}

}  // namespace

Result<Checksum::Digest> Fingerprint(const ModelSpec& spec, const ModelWeights& weights,
                                     SampleReader read) {
  Checksum checksum;
  std::vector<std::byte> numbers = Describe(spec);
  const Index share = ShareOfEach(weights);
  Status status;
  ForEachMatrix(weights, [&](Part part, const Matrix& matrix) {
    PutNumbers(numbers, matrix.rows, matrix.cols, matrix.StoredBytes(), matrix.factor);
    for (const ByteRange array : matrix.Storage()) {
      if (status.ok() && !array.empty()) status = read(part, SampleOf(array, share), checksum);
    }
  });
  if (!status.ok()) return status;
  checksum.Add(numbers);
  return checksum.Finish();
}

Checksum::Digest Glimpse(const ModelSpec& spec, const ModelWeights& weights) {
  constexpr Index kExpertMatrices = 256;
  const Index stride = (3 * spec.moe.experts * std::ssize(spec.layers) / kExpertMatrices) | 1;
  std::vector<std::byte> numbers = Describe(spec);
  std::vector<ByteRange> pieces;
  Index experts = 0;
  ForEachMatrix(weights, [&](Part part, const Matrix& matrix) {
    PutNumbers(numbers, matrix.rows, matrix.cols, static_cast<int>(matrix.encoding), matrix.factor);
    if (part == Part::kRoutedExperts && experts++ % stride != 0) return;
    for (const ByteRange array : matrix.Storage()) {
      const Index bytes = std::min(std::ssize(array), kPieceBytes);
      if (bytes > 0)
        ReadExactly(pieces.emplace_back(array.subspan((array.size() - bytes) / 2, bytes)));
    }
  });
  Checksum checksum;
  for (const ByteRange piece : pieces) checksum.Add(std::as_bytes(piece));
  checksum.Add(numbers);
  return checksum.Finish();
}

Checksum::Digest Fingerprint(const VisionTower& tower) {
  const VisionSpec& spec = tower.spec;
  std::vector<std::byte> numbers;
  PutNumbers(numbers, spec.heads, spec.table_rows, spec.axes_alternate,
             spec.interpolation == Interpolation::kBicubic, tower.weights.patch_norm.epsilon,
             tower.weights.output_norm.epsilon);
  for (std::size_t i = 0; i < spec.mean.size(); ++i) {
    PutNumbers(numbers, spec.mean[i], spec.deviation[i]);
  }
  Checksum checksum;
  ForEachVisionMatrix(tower.weights, [&](const Matrix& matrix) {
    PutNumbers(numbers, matrix.rows, matrix.cols);
    const auto stored = std::as_bytes(matrix.Storage()[0]);
    checksum.Add(stored.first(std::min(std::ssize(stored), kPieceBytes)));
  });
  checksum.Add(numbers);
  return checksum.Finish();
}

Checksum::Digest Fingerprint(const DraftSpec& spec, const DraftWeights& weights) {
  std::vector<std::byte> numbers;
  const Checksum::Digest rope = Fingerprint(spec.mla.heads > 0 ? spec.mla.rope : spec.gqa.rope);
  PutNumbers(numbers, rope[0], rope[1], spec.rope_gain, spec.norm_epsilon, spec.taps_mixed,
             static_cast<std::int32_t>(spec.cache_type));
  for (const Index tap : spec.taps) PutNumbers(numbers, tap);
  Checksum checksum;
  ForEachMatrix({.draft = weights}, [&](Part /*part*/, const Matrix& matrix) {
    PutNumbers(numbers, matrix.rows, matrix.cols);
    const auto stored = std::as_bytes(Footprint(matrix)[0]);
    checksum.Add(stored.first(std::min(std::ssize(stored), kPieceBytes)));
  });
  checksum.Add(numbers);
  return checksum.Finish();
}

Checksum::Digest Fingerprint(const RopeSpec& rope) {
  std::vector<std::byte> numbers;
  PutNumbers(numbers, rope.theta, rope.rotates);
  if (const std::optional<YarnSpec>& yarn = rope.yarn) {
    PutNumbers(numbers, yarn->factor, yarn->original_context, yarn->beta_fast, yarn->beta_slow,
               yarn->mscale, yarn->mscale_all_dim);
  }
  Checksum checksum;
  checksum.Add(numbers);
  return checksum.Finish();
}

}  // namespace kimi
