// The step before attention: the latent's norm, rotation, and the write to the cache.
#include <algorithm>
#include <cmath>

#include "backend/reference/reference_backend.h"
#include "gpu/attention_scene.h"
#include "gpu/check.h"
#include "gpu/compare.h"

namespace kimi::gpu_check {
namespace {

// Four rows of one sequence across the end of a page, and then single rows of others, out to where
// float32 no longer holds every position.
const std::vector<std::int32_t> kPositions = {62, 63, 64, 65, 0, 5000, 262143, 1048577, 20000001};
constexpr Index kRows = 9;
constexpr Index kPages = 7;

class AppendCase {
 public:
  AppendCase(const MlaSpec& spec, Encoding norm_encoding)
      : spec_(spec),
        width_(spec.latent_dim + spec.rope_dim),
        norm_(random_, norm_encoding, 1, spec.latent_dim),
        queries_(RandomFloats(random_, kRows * spec.heads * (spec.nope_dim + spec.rope_dim))),
        latents_(RandomFloats(random_, kRows * width_)),
        table_starts_{0, 0, 0, 0, 2, 3, 3, 3, 3},
        pages_(4 + kPositions.back() / kPageTokens, -1) {
    for (Index i = 0; i < spec.rope_dim; i += 2) {
      frequencies_.push_back(
          std::pow(50000.0F, -static_cast<float>(i) / static_cast<float>(spec.rope_dim)));
    }
    std::int32_t next = kPages;
    for (Index row = 0; row < kRows; ++row) {
      std::int32_t& page = pages_[table_starts_[row] + kPositions[row] / kPageTokens];
      if (page < 0) page = --next;
    }
  }

  // The queries and the whole cache afterwards. It starts as zeros.
  template <typename Cached>
  std::pair<std::vector<float>, std::vector<Cached>> On(Rig& rig) const {
    const std::vector<Cached> zeros(kPages * kPageTokens * width_);
    Cached* cache = rig.Upload(zeros);
    float* queries = rig.Upload(queries_);
    rig->MlaAppend({spec_,
                    {kRows, rig.Upload(kPositions), rig.Upload(table_starts_), rig.Upload(pages_)},
                    {rig.Upload(frequencies_), 1.25F},
                    rig.Place(norm_.view()),
                    1e-3F,
                    queries,
                    rig.Upload(latents_),
                    {cache, sizeof(Cached) == 4 ? CacheType::kF32 : CacheType::kBf16, width_}});
    return {rig.Download(queries, std::ssize(queries_)), rig.Download(cache, std::ssize(zeros))};
  }

 private:
  MlaSpec spec_;
  Index width_;
  Random random_;
  HostMatrix norm_;
  std::vector<float> queries_;
  std::vector<float> latents_;
  std::vector<float> frequencies_;
  std::vector<std::int32_t> table_starts_;
  std::vector<std::int32_t> pages_;
};

void CheckAppend(const MlaSpec& spec, Encoding norm_encoding) {
  const Trace trace(spec.heads, " heads of latent ", spec.latent_dim);
  const AppendCase test(spec, norm_encoding);
  Rig rig(Precision::kFast, SpecAround(spec), kRows);
  Rig host(std::make_unique<ReferenceBackend>(), Precision::kExact, SpecAround(spec), kRows);
  const auto [queries, cache] = test.On<float>(rig);
  const auto [expected_queries, expected_cache] = test.On<float>(host);
  ExpectClose("queries", queries, expected_queries, {1e-6, 2e-6});
  ExpectClose("cache", cache, expected_cache, {1e-6, 5e-6});

  std::vector<std::uint16_t> rounded(cache.size());
  std::ranges::transform(cache, rounded.begin(), FloatToBf16);
  ExpectSameBits("bf16 cache", test.On<std::uint16_t>(rig).second, rounded);
}

KIMI_CHECK(Append, "attention/append", Runs::kAlways) {
  for (const Index heads : {6, 64}) CheckAppend(K2Mla(heads), Encoding::kBf16);
  CheckAppend(Mla(3, 17, 5, 2, 3), Encoding::kF16);
  CheckAppend(Mla(1, 1100, 8, 6, 8), Encoding::kF32);
}

}  // namespace
}  // namespace kimi::gpu_check
