#include "gpu/attention_scene.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>

#include "backend/cuda_thresholds.h"
#include "gpu/check.h"
#include "gpu/compare.h"
#include "support/cache_values.h"

namespace kimi::gpu_check {
namespace {

Index RowsOf(const Extents& extents) {
  Index rows = 0;
  for (const Extent& extent : extents) rows += extent.rows;
  return rows;
}

// Whether all of the widths are multiples of 8 up to `most`.
bool AreSmall(std::initializer_list<Index> widths, Index most) {
  return std::ranges::all_of(widths, [&](Index width) { return width % 8 == 0 && width <= most; });
}

cuda::BackendOptions BackendFor(const SceneOptions& scene) {
  cuda::BackendOptions options = UsualOptions();
  options.precision = scene.precision;
  if (scene.portable) options.kernels = GpuKernels::kPortable;
  options.tuning.decode = scene.tuning;
  return options;
}

}  // namespace

MlaSpec Mla(Index heads, Index latent, Index nope, Index rope, Index value) {
  return {
      .heads = heads, .latent_dim = latent, .nope_dim = nope, .rope_dim = rope, .value_dim = value};
}

ModelSpec SpecAround(const MlaSpec& mla) {
  return {.vocab_size = 8, .hidden_size = 8, .dense_width = 8, .mla = mla, .layers = {{}}};
}

AttentionScene::AttentionScene(const MlaSpec& spec, const Extents& extents,
                               const SceneOptions& options, const Extents& start)
    : spec_(spec),
      options_(options),
      max_rows_(RowsOf(extents)),
      rig_(BackendFor(options), SpecAround(spec), max_rows_),
      both_(random_, options.encoding, spec.heads * (spec.nope_dim + spec.value_dim),
            spec.latent_dim),
      keys_(random_, options.encoding, options.transposed_keys ? spec.heads * spec.latent_dim : 1,
            options.transposed_keys ? spec.nope_dim : spec.latent_dim),
      positions_(rig_.Output<std::int32_t>(max_rows_)),
      table_starts_(rig_.Output<std::int32_t>(max_rows_)) {
  for (const auto& [past, rows] : extents) {
    sequences_.push_back({std::ssize(pages_)});
    pages_.resize(pages_.size() + CeilDiv(past + rows, kPageTokens));
  }
  std::iota(pages_.begin(), pages_.end(), static_cast<std::int32_t>(options.first_page));
  std::ranges::shuffle(pages_, random_);

  CacheLayer cache{nullptr, options.cache, spec.latent_dim + spec.rope_dim, spec.rope_dim};
  const Index bytes = (options.first_page + std::ssize(pages_)) * kPageTokens * cache.row_bytes();
  cache.data = options.first_page > 0 ? rig_.Allocate(bytes) : rig_.Output<std::uint8_t>(bytes);
  const Index query_width = spec.nope_dim + spec.rope_dim;
  append_ = {
      .spec = spec,
      .batch = {0, positions_, table_starts_, rig_.Upload(pages_)},
      .rotation = {rig_.Upload(RandomFloats(random_, spec.rope_dim / 2)), 1},
      .latent_norm = rig_.Place(HostMatrix(random_, Encoding::kF32, 1, spec.latent_dim).view()),
      .epsilon = 1e-6F,
      .queries = rig_.Output<float>(max_rows_ * spec.heads * query_width),
      .latents = rig_.Output<float>(max_rows_ * cache.width),
      .cache = cache};
  // Scores then spread about as widely as a trained model's.
  args_ = {.spec = spec,
           .batch = append_.batch,
           .scale = 6 * options.sharpness / std::sqrt(static_cast<float>(query_width)),
           .queries = append_.queries,
           .cache = cache,
           .out = rig_.Output<float>(max_rows_ * spec.heads * spec.value_dim)};
  PlaceWeights();
  MoveTo(start.empty() ? extents : start);
}

std::vector<float> AttentionScene::Adjusted(std::vector<float> values, float factor) const {
  if (options_.coarse) {
    for (float& value : values) value = std::round(value * 128) / 128;
  }
  for (float& value : values) value *= factor;
  return values;
}

void AttentionScene::PlaceWeights() {
  if (options_.coarse) both_.Coarsen(0x1p-12F);
  const Index stride = spec_.nope_dim + spec_.value_dim;
  key_up_ = options_.transposed_keys
                ? HeadMatrices{keys_.view(), 0, spec_.latent_dim, spec_.latent_dim, true}
                : HeadMatrices{both_.view(), 0, stride, spec_.nope_dim};
  value_up_ = {both_.view(), spec_.nope_dim, stride, spec_.value_dim};
  args_.key_up = key_up_;
  args_.value_up = value_up_;
  args_.value_up.stored = rig_.Place(both_.view());
  args_.key_up.stored = options_.transposed_keys ? rig_.Place(keys_.view()) : args_.value_up.stored;
  if (!options_.transposed_values) return;
  values_.emplace(random_, options_.encoding, spec_.heads * spec_.latent_dim, spec_.value_dim);
  args_.value_up = value_up_ = {values_->view(), 0, spec_.latent_dim, spec_.latent_dim, true};
  args_.value_up.stored = rig_.Place(values_->view());
}

std::uint8_t* AttentionScene::DeviceRow(const Sequence& sequence, Index position) const {
  const Index page = pages_[sequence.table_start + position / kPageTokens];
  return args_.cache.Row(page * kPageTokens + position % kPageTokens);
}

void AttentionScene::Grow(Sequence& sequence, Index tokens) {
  const Index width = args_.cache.width;
  const Index first = std::ssize(sequence.cache) / width;
  if (first >= tokens) return;
  const CacheLayer& cache = args_.cache;
  const std::vector<std::uint8_t> bytes = test::EncodeCache(
      cache, Adjusted(test::RandomCacheValues(random_, cache, tokens - first), options_.magnitude));
  const std::vector<float> values = test::DecodeCache(cache, bytes);
  for (Index position = first, end = 0; position < tokens; position = end) {
    end = std::min(RoundUp(position + 1, kPageTokens), tokens);
    rig_->Upload(DeviceRow(sequence, position), &bytes[(position - first) * cache.row_bytes()],
                 (end - position) * cache.row_bytes());
  }
  rig_.Fence();
  sequence.cache.insert(sequence.cache.end(), values.begin(), values.end());
}

void AttentionScene::MoveTo(const Extents& extents) {
  extents_ = extents;
  std::vector<std::int32_t> positions;
  std::vector<std::int32_t> table_starts;
  for (std::size_t i = 0; i < extents.size(); ++i) {
    const auto [past, rows] = extents[i];
    Grow(sequences_[i], past + rows);
    for (Index row = 0; row < rows; ++row) {
      positions.push_back(static_cast<std::int32_t>(past + row));
      table_starts.push_back(static_cast<std::int32_t>(sequences_[i].table_start));
    }
  }
  const Index rows = std::ssize(positions);
  append_.batch.rows = args_.batch.rows = rows;
  append_.batch.rows_per_sequence = args_.batch.rows_per_sequence =
      static_cast<int>(rows / std::ssize(extents));
  queries_ = Adjusted(RandomFloats(random_, rows * spec_.heads * (spec_.nope_dim + spec_.rope_dim)),
                      1 / options_.magnitude);
  rig_.Overwrite(positions_, positions);
  rig_.Overwrite(table_starts_, table_starts);
  rig_.Overwrite(append_.queries, queries_);
  rig_.Overwrite(append_.latents, RandomFloats(random_, rows * args_.cache.width));
}

void AttentionScene::Overwrite(Index position, const std::vector<float>& values) {
  rig_.Overwrite(DeviceRow(sequences_[0], position), test::EncodeCache(args_.cache, values));
}

void AttentionScene::AppendAndAttend() {
  rig_->MlaAppend(append_);
  Attend();
  appended_ = true;
}

void AttentionScene::ReadAppended() {
  const CacheLayer& cache = args_.cache;
  queries_ = rig_.Download(args_.queries, std::ssize(queries_));
  for (std::size_t i = 0; i < extents_.size(); ++i) {
    const auto [past, rows] = extents_[i];
    for (Index position = past; position < past + rows; ++position) {
      const std::vector bytes =
          rig_.Download(DeviceRow(sequences_[i], position), cache.row_bytes());
      std::ranges::copy(test::DecodeCache(cache, bytes),
                        &sequences_[i].cache[position * cache.width]);
    }
  }
  appended_ = false;
}

// What the kernels are meant to cover is written out here, so that a case which slips to another
// kernel, and so rounds otherwise, fails.
AttentionForm AttentionScene::FormOf(const Extent& extent) const {
  if (options_.precision == Precision::kExact) return AttentionForm::kExact;
  const bool decodes = (spec_.latent_dim == 512 && spec_.rope_dim == 64) ||
                       (AreSmall({spec_.latent_dim}, 128) && AreSmall({spec_.rope_dim}, 64));
  const bool expands = spec_ == K2Mla(spec_.heads) ||
                       AreSmall({spec_.nope_dim, spec_.rope_dim, spec_.value_dim}, 64);
  if (options_.cache == CacheType::kF32 || !decodes) return AttentionForm::kPlain;
  return expands && extent.rows >= cuda::kExpandedAttentionRows ? AttentionForm::kExpanded
                                                                : AttentionForm::kAbsorbed;
}

std::vector<float> AttentionScene::Download() {
  return rig_.Download(args_.out, args_.batch.rows * spec_.heads * spec_.value_dim);
}

std::vector<float> AttentionScene::Inputs() const {
  std::vector<float> inputs = queries_;
  for (const Sequence& sequence : sequences_) {
    inputs.insert(inputs.end(), sequence.cache.begin(), sequence.cache.end());
  }
  return inputs;
}

void AttentionScene::Verify() {
  const std::vector<float> out = Download();
  if (appended_) ReadAppended();
  const Index query_row = spec_.heads * (spec_.nope_dim + spec_.rope_dim);
  std::vector<float> expected;
  Index row = 0;
  for (std::size_t i = 0; i < extents_.size(); ++i) {
    const auto [past, rows] = extents_[i];
    const std::vector<float> part =
        PredictAttention({spec_, args_.scale, key_up_, value_up_,
                          std::span(sequences_[i].cache).first((past + rows) * args_.cache.width),
                          std::span(queries_).subspan(row * query_row, rows * query_row)},
                         FormOf(extents_[i]));
    expected.insert(expected.end(), part.begin(), part.end());
    row += rows;
  }
  ExpectCloseAttention(out, expected, spec_.value_dim, options_.precision);
}

}  // namespace kimi::gpu_check
