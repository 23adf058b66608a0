#include "support/gqa_case.h"

#include <numeric>
#include <random>

#include "support/on_backend.h"

namespace kimi::test {
namespace {

constexpr std::int32_t kLength = 330;  // Past the positions that a GPU's block takes at once.
constexpr std::int32_t kBlock = 9;     // Past the rows of a CPU's task.

}  // namespace

std::vector<float> AttendInGroups(Backend& backend, const GqaSpec& spec, CacheType type) {
  ModelSpec model{
      .hidden_size = 8, .mla = {1, 0, 8, 8, 8, 8}, .draft = {.layers = {{}}, .gqa = spec}};
  backend.Reserve(model, kLength).Check();
  OnBackend on(backend);
  std::mt19937 random(1);
  const auto noise = [&](Index count) {
    std::vector<float> values(count);
    for (float& value : values) value = static_cast<float>(random()) * 0x1p-30F - 2;
    return values;
  };
  const std::vector<float> norm = noise(2 * spec.head_dim);
  const Matrix norms = MakeMatrix(Encoding::kF32, 2, spec.head_dim, norm.data());
  std::vector<std::int32_t> positions(kLength);
  std::iota(positions.begin(), positions.end(), 0);
  BatchRows batch{kLength, on.Upload(positions), on.Upload(std::vector<std::int32_t>(kLength)),
                  on.Upload(std::vector<std::int32_t>{4, 0, 5, 2, 1, 3})};
  CacheLayer cache{nullptr, type, 2 * spec.key_width()};
  cache.data = on.Upload(std::vector<std::uint8_t>(6 * kPageTokens * cache.row_bytes(), 0xFF));
  const Rotation rotation{on.Upload(noise(spec.head_dim / 2)), 1.25F};
  float* queries = on.Upload(noise(kLength * spec.width()));
  float* keys = on.Upload(noise(kLength * spec.key_width()));
  const float* values = on.Upload(noise(kLength * spec.key_width()));
  on->GqaAppend({spec, batch, rotation, on.Place(norms.Rows(0, 1)), on.Place(norms.Rows(1, 1)),
                 1e-5F, queries, keys, values, cache});

  std::vector<std::int32_t> first(kBlock);
  std::vector<std::int32_t> last(kBlock);
  for (std::int32_t i = 0; i < kBlock; ++i) {
    first[i] = i % 3 == 2 ? 37 * i : 0;
    last[i] = i % 3 == 1 ? kLength - 1 : kLength - 2 * kBlock + i;
  }
  batch.rows = kBlock;
  batch.positions = on.Upload(last);
  float* out = on.Upload(std::vector<float>(kBlock * spec.width()));
  on->GqaAttend(
      {spec, batch, on.Upload(first), queries + (kLength - kBlock) * spec.width(), out, cache});
  return on.Download(out, kBlock * spec.width());
}

}  // namespace kimi::test
