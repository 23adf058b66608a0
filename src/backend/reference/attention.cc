// The reference for multi-head latent attention.
#include <algorithm>
#include <cmath>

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

void WriteCache(const CacheLayer& cache, Index slot, const float* values) {
  if (cache.type == CacheType::kF32) {
    std::copy_n(values, cache.width, reinterpret_cast<float*>(cache.Row(slot)));
  } else {
    std::transform(values, values + cache.width, reinterpret_cast<std::uint16_t*>(cache.Row(slot)),
                   FloatToBf16);
  }
}

std::vector<float> ReadCache(const CacheLayer& cache, Index slot) {
  const Encoding encoding = cache.type == CacheType::kF32 ? Encoding::kF32 : Encoding::kBf16;
  std::vector<float> values(cache.width);
  Decode(MakeMatrix(encoding, 1, cache.width, cache.Row(slot)), 0, 0, values);
  return values;
}

void Softmax(std::vector<double>& scores) {
  const double largest = *std::max_element(scores.begin(), scores.end());
  double sum = 0;
  for (double& score : scores) {
    score = std::exp(score - largest);
    sum += score;
  }
  for (double& score : scores) score /= sum;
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
    WriteCache(args.cache, args.batch.Slot(row, position), latent);
  }
}

void ReferenceBackend::MlaAttend(const MlaAttendArgs& args) {
  const MlaSpec& spec = args.spec;
  for (Index row = 0; row < args.batch.rows; ++row) {
    std::vector<std::vector<float>> past;
    for (Index position = 0; position <= args.batch.positions[row]; ++position) {
      past.push_back(ReadCache(args.cache, args.batch.Slot(row, position)));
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
      std::ranges::copy(ApplyHead(args.value_up, head, mixed.data()),
                        args.out + (row * spec.heads + head) * spec.value_dim);
    }
  }
}

}  // namespace kimi
