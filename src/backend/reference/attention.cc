// The reference for multi-head latent attention and its indexer.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "backend/cache_rows.h"
#include "backend/reference/reference_backend.h"

namespace kimi {
namespace {

void Rotate(const Rotation& rotation, Index position, float* x, Index count) {
  for (Index i = 0; i < count; i += 2) {
    const double angle = static_cast<float>(position) * rotation.frequencies[i / 2];
    const double first = x[i];
    const double second = x[i + 1];
    const double cos = std::cos(angle) * rotation.magnitude;
    const double sin = std::sin(angle) * rotation.magnitude;
    x[i] = static_cast<float>(first * cos - second * sin);
    x[i + 1] = static_cast<float>(first * sin + second * cos);
  }
}

}  // namespace

void ReferenceBackend::MlaAppend(const MlaAppendArgs& args) {
  const MlaSpec& spec = args.spec;
  for (Index row = 0; row < args.batch.rows; ++row) {
    const Index position = args.batch.positions[row];
    for (Index head = 0; head < spec.heads; ++head) {
      float* query = args.queries + (row * spec.heads + head) * (spec.nope_dim + spec.rope_dim);
      Rotate(args.rotation, position, query + spec.nope_dim, spec.rope_dim);
    }
    float* latent = args.latents + row * args.cache.width;
    RmsNorm({args.latent_norm, args.epsilon, latent, 1, latent});
    Rotate(args.rotation, position, latent + spec.latent_dim, spec.rope_dim);
    StoreCacheRow(args.cache, args.batch.Slot(row, position), latent);
  }
}

void ReferenceBackend::TallyAttention(const MlaAttendArgs& args, double* latents) {
  const MlaSpec& spec = args.spec;
  for (Index row = 0; row < args.batch.rows; ++row) {
    std::vector<std::vector<float>> past;
    for (Index position = 0; position <= args.batch.positions[row]; ++position) {
      past.push_back(LoadCacheRow(args.cache, args.batch.Slot(row, position)));
    }
    for (Index head = 0; head < spec.heads; ++head) {
      // q . (K c) is (K^T q) . c, and the sum of V c is V times the sum of c.
      const float* query =
          args.queries + (row * spec.heads + head) * (spec.nope_dim + spec.rope_dim);
      std::vector<float> absorbed = ApplyHead(args.key_up.Transpose(), head, query);
      absorbed.insert(absorbed.end(), query + spec.nope_dim, query + spec.nope_dim + spec.rope_dim);

      std::vector<double> scores(past.size());
      for (std::size_t j = 0; j < past.size(); ++j) {
        scores[j] = args.scale * Dot(absorbed.data(), past[j].data(), args.cache.width);
      }
      Softmax(scores);

      std::vector<double> sum(spec.latent_dim);
      for (std::size_t j = 0; j < past.size(); ++j) {
        for (Index i = 0; i < spec.latent_dim; ++i) sum[i] += scores[j] * past[j][i];
      }
      const std::vector<float> mixed(sum.begin(), sum.end());
      if (latents != nullptr) {
        TallyRows({mixed.data(), 1, spec.latent_dim, latents + head * spec.latent_dim});
      }
      std::ranges::copy(ApplyHead(args.value_up, head, mixed.data()),
                        args.out + (row * spec.heads + head) * spec.value_dim);
    }
  }
}

void ReferenceBackend::IndexAppend(const IndexAppendArgs& args) {
  const Index width = args.cache.width;
  const std::vector<float> bias = DecodeRow(args.bias, 0);
  for (Index row = 0; row < args.batch.rows; ++row) {
    std::vector<float> key(args.keys + row * width, args.keys + (row + 1) * width);
    const double mean = std::accumulate(key.begin(), key.end(), 0.0) / static_cast<double>(width);
    for (float& value : key) value = static_cast<float>(value - mean);
    RmsNorm({args.norm, args.epsilon, key.data(), 1, key.data()});
    for (Index i = 0; i < width; ++i) key[i] += bias[i];
    StoreCacheRow(args.cache, args.batch.Slot(row, args.batch.positions[row]), key.data());
  }
}

void ReferenceBackend::SelectPositions(const SelectPositionsArgs& args) {
  const Index heads = args.spec.heads;
  const Index size = args.spec.head_dim;
  const Index top_k = args.spec.top_k;
  for (Index row = 0; row < args.batch.rows; ++row) {
    const Index length = args.batch.positions[row] + Index{1};
    std::vector<double> scores(length);
    for (Index j = 0; j < length && length > top_k; ++j) {
      const std::vector<float> key = LoadCacheRow(args.cache, args.batch.Slot(row, j));
      for (Index head = row * heads; head < (row + 1) * heads; ++head) {
        const double product = Dot(args.queries + head * size, key.data(), size);
        scores[j] += args.head_weights[head] * (product < 0 ? 0 : product);
      }
    }
    if (std::ranges::any_of(scores, [](double score) { return std::isnan(score); })) {
      std::ranges::fill(scores, 0);
      args.spoilt[row * args.spoilt_stride] = NAN;
    }

    std::vector<Index> chosen(length);
    std::iota(chosen.begin(), chosen.end(), 0);
    std::ranges::stable_sort(chosen, [&](Index a, Index b) { return scores[a] > scores[b]; });
    chosen.resize(std::min(length, top_k));
    std::ranges::sort(chosen);
    args.selection.positions[row] = static_cast<std::int32_t>(chosen.size() - 1);
    args.selection.table_starts[row] = static_cast<std::int32_t>(row * top_k);
    std::ranges::transform(chosen, args.selection.slots + row * top_k, [&](Index position) {
      return static_cast<std::int32_t>(args.batch.Slot(row, position));
    });
  }
}

}  // namespace kimi
