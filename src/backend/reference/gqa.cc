// The reference for grouped-query attention.
#include <cmath>

#include "backend/cache_rows.h"
#include "backend/reference/reference_backend.h"

namespace kimi {

void ReferenceBackend::GqaAppend(const GqaAppendArgs& args) {
  const GqaSpec& spec = args.spec;
  const Index half = spec.head_dim / 2;
  for (Index row = 0; row < args.batch.rows; ++row) {
    const Index position = args.batch.positions[row];
    const auto prepare = [&](const Matrix& norm, float* x, Index heads) {
      RmsNorm({norm, args.epsilon, x, heads, x});
      for (float* head = x; head < x + heads * spec.head_dim; head += spec.head_dim) {
        for (Index i = 0; i < half; ++i) {
          const double angle = static_cast<float>(position) * args.rotation.frequencies[i];
          const double first = head[i] * static_cast<double>(args.rotation.magnitude);
          const double second = head[half + i] * static_cast<double>(args.rotation.magnitude);
          head[i] = static_cast<float>(first * std::cos(angle) - second * std::sin(angle));
          head[half + i] = static_cast<float>(first * std::sin(angle) + second * std::cos(angle));
        }
      }
    };
    float* keys = args.keys + row * spec.key_width();
    const float* values = args.values + row * spec.key_width();
    prepare(args.query_norm, args.queries + row * spec.width(), spec.heads);
    prepare(args.key_norm, keys, spec.key_heads);
    std::vector<float> both(keys, keys + spec.key_width());
    both.insert(both.end(), values, values + spec.key_width());
    StoreCacheRow(args.cache, args.batch.Slot(row, position), both.data());
  }
}

void ReferenceBackend::GqaAttend(const GqaAttendArgs& args) {
  const GqaSpec& spec = args.spec;
  for (Index row = 0; row < args.batch.rows; ++row) {
    std::vector<std::vector<float>> past;
    const Index first = args.first_positions != nullptr ? args.first_positions[row] : 0;
    for (Index position = first; position <= args.batch.positions[row]; ++position) {
      past.push_back(LoadCacheRow(args.cache, args.batch.Slot(row, position)));
    }
    for (Index head = 0; head < spec.heads; ++head) {
      const Index at = row * spec.width() + head * spec.head_dim;
      const Index key = (spec.first_key_head + head / spec.group) * spec.head_dim;
      std::vector<double> scores(past.size());
      for (std::size_t j = 0; j < past.size(); ++j) {
        scores[j] = Dot(args.queries + at, &past[j][key], spec.head_dim) / std::sqrt(spec.head_dim);
      }
      Softmax(scores);
      for (Index i = 0; i < spec.head_dim; ++i) {
        double sum = 0;
        for (std::size_t j = 0; j < past.size(); ++j) {
          sum += scores[j] * past[j][spec.key_width() + key + i];
        }
        args.out[at + i] = static_cast<float>(sum);
      }
    }
  }
}

}  // namespace kimi
