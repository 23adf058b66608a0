#include "support/sparse_case.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "support/cache_values.h"

namespace kimi::test {
namespace {

std::vector<float> SmallIntegers(Random& random, Index count) {
  std::vector<float> values = RandomFloats(random, count);
  for (float& value : values) value = std::round(3 * value);
  return values;
}

}  // namespace

SparseCase::SparseCase(const IndexerSpec& spec, CacheType type,
                       const std::vector<SparseExtent>& extents, const MlaSpec& mla)
    : spec_(spec),
      mla_(mla),
      type_(type),
      latent_up_(random_, Encoding::kBf16, mla.heads * (mla.nope_dim + mla.value_dim),
                 mla.latent_dim) {
  for (const auto& [past, count] : extents) {
    for (Index row = 0; row < count; ++row) {
      positions_.push_back(static_cast<std::int32_t>(past + row));
      table_starts_.push_back(static_cast<std::int32_t>(pages_.size()));
    }
    pages_.resize(pages_.size() + CeilDiv(past + count, kPageTokens));
  }
  std::iota(pages_.begin(), pages_.end(), 0);
  std::shuffle(pages_.begin(), pages_.end(), random_);

  keys_.assign(pages_.size() * kPageTokens * spec.head_dim, NAN);
  latents_.assign(pages_.size() * kPageTokens * latent_width(), NAN);
  const BatchRows batch{rows(), positions_.data(), table_starts_.data(), pages_.data()};
  Index row = 0;
  for (const auto& [past, count] : extents) {
    for (Index position = 0; position < past + count; ++position) {
      const Index slot = batch.Slot(row, position);
      // In FP8, neighbours get different scales.
      const auto factor = static_cast<float>(type == CacheType::kFp8 ? 1 + position % 3 : 1);
      std::ranges::transform(SmallIntegers(random_, spec.head_dim), &keys_[slot * spec.head_dim],
                             [&](float value) { return factor * value; });
      std::ranges::copy(RandomCacheValues(random_, {nullptr, type, latent_width()}, 1),
                        &latents_[slot * latent_width()]);
    }
    row += count;
  }
  queries_ = SmallIntegers(random_, rows() * spec.heads * spec.head_dim);
  head_weights_ = SmallIntegers(random_, rows() * spec.heads);
  attention_queries_ = RandomFloats(random_, rows() * mla.heads * (mla.nope_dim + mla.rope_dim));
}

ModelSpec SparseCase::model() const {
  return {.vocab_size = 8,
          .hidden_size = 8,
          .max_context = std::ranges::max(positions_) + 1,
          .mla = mla_,
          .layers = {{.mixer = Mixer::kSparseMla}},
          .indexer = spec_};
}

void SparseCase::DamageKey(Index position) {
  const BatchRows batch{rows(), positions_.data(), table_starts_.data(), pages_.data()};
  keys_[batch.Slot(0, position) * spec_.head_dim] = INFINITY;
}

BatchRows SparseCase::Batch(OnBackend& device) const {
  return {rows(), device.Upload(positions_), device.Upload(table_starts_), device.Upload(pages_)};
}

CacheLayer SparseCase::Cache(OnBackend& device, const std::vector<float>& values, Index width,
                             Index rope_dim) const {
  CacheLayer cache{nullptr, type_, width, rope_dim};
  cache.data = device.Upload(EncodeCache(cache, values));
  return cache;
}

std::vector<float> SparseCase::Append(Backend& backend) const {
  const Index size = spec_.head_dim;
  Random random;
  const RandomMatrix norm(random, Encoding::kBf16, 1, size);
  const RandomMatrix bias(random, Encoding::kF16, 1, size);
  std::vector<float> keys = RandomFloats(random, rows() * size);
  for (float& value : keys) value = 1 + value / 4;

  OnBackend device(backend);
  const CacheLayer cache = Cache(device, keys_, size);
  backend.IndexAppend({Batch(device), device.Place(norm.view()), device.Place(bias.view()), 1e-3F,
                       device.Upload(keys), cache});
  const BatchRows batch{rows(), positions_.data(), table_starts_.data(), pages_.data()};
  for (Index row = 0; row < rows(); ++row) {
    const auto stored =
        device.Download(cache.Row(batch.Slot(row, positions_[row])), cache.row_bytes());
    std::ranges::copy(DecodeCache(cache, stored), &keys[row * size]);
  }
  return keys;
}

MlaAttendArgs SparseCase::Attention(OnBackend& device, const BatchRows& batch,
                                    const std::vector<float>& latents) const {
  const Matrix both = device.Place(latent_up_.view());
  const Index stride = mla_.nope_dim + mla_.value_dim;
  return {.spec = mla_,
          .batch = batch,
          .scale = 0.5F,
          .key_up = {both, 0, stride, mla_.nope_dim},
          .value_up = {both, mla_.nope_dim, stride, mla_.value_dim},
          .queries = device.Upload(attention_queries_),
          .cache = Cache(device, latents, latent_width(), mla_.rope_dim),
          .out = device.Upload(std::vector<float>(rows() * mla_.heads * mla_.value_dim, NAN))};
}

SparseCase::Chosen SparseCase::Select(Backend& backend) const {
  OnBackend device(backend);
  const auto unset = [&](Index count) {
    return device.Upload(std::vector<std::int32_t>(count, -1));
  };
  const Selection selection{unset(rows()), unset(rows()), unset(rows() * spec_.top_k)};
  const MlaAttendArgs attention = Attention(device, selection.Batch(rows()), latents_);
  const Index query_width = std::ssize(attention_queries_) / rows();
  backend.SelectPositions({spec_, Batch(device), device.Upload(queries_),
                           device.Upload(head_weights_), Cache(device, keys_, spec_.head_dim),
                           selection, const_cast<float*>(attention.queries), query_width});
  backend.MlaAttend(attention);

  Chosen chosen{.attention = device.Download(attention.out, rows() * mla_.heads * mla_.value_dim)};
  const auto positions = device.Download(selection.positions, rows());
  const auto starts = device.Download(selection.table_starts, rows());
  const auto queries = device.Download(attention.queries, rows() * query_width);
  for (Index row = 0; row < rows(); ++row) {
    chosen.slots.push_back(device.Download(selection.slots + starts[row], positions[row] + 1));
    if (std::isnan(queries[row * query_width])) chosen.spoilt_rows.push_back(row);
  }
  return chosen;
}

std::vector<float> SparseCase::AttendDensely(Backend& backend, const Chosen& chosen) const {
  const Index width = latent_width();
  std::vector<float> latents;
  std::vector<std::int32_t> positions;
  std::vector<std::int32_t> table_starts;
  std::vector<std::int32_t> pages;
  for (const std::vector<std::int32_t>& slots : chosen.slots) {
    positions.push_back(static_cast<std::int32_t>(slots.size() - 1));
    table_starts.push_back(static_cast<std::int32_t>(pages.size()));
    for (const Index slot : slots) {
      latents.insert(latents.end(), &latents_[slot * width], &latents_[slot * width] + width);
    }
    pages.resize(pages.size() + CeilDiv(std::ssize(slots), kPageTokens));
    latents.resize(pages.size() * kPageTokens * width, NAN);
  }
  std::iota(pages.begin(), pages.end(), 0);

  OnBackend device(backend);
  const MlaAttendArgs attention = Attention(
      device, {rows(), device.Upload(positions), device.Upload(table_starts), device.Upload(pages)},
      latents);
  backend.MlaAttend(attention);
  return device.Download(attention.out, rows() * mla_.heads * mla_.value_dim);
}

}  // namespace kimi::test
