// A ragged batch for one sparse layer, to run on any backend.
#pragma once

#include <cstdint>
#include <vector>

#include "support/on_backend.h"
#include "support/random_matrix.h"

namespace kimi::test {

struct SparseExtent {
  Index past;  // Positions that are already cached.
  Index rows;
};

// Pages are shuffled, and cache rows that no sequence has reached hold NaN. The indexer's queries,
// keys and weights are small integers, so its scores are exact in every arithmetic and cache type,
// and often equal.
class SparseCase {
 public:
  SparseCase(const IndexerSpec& spec, CacheType type, const std::vector<SparseExtent>& extents,
             const MlaSpec& mla = {
                 .heads = 3, .latent_dim = 32, .nope_dim = 16, .rope_dim = 8, .value_dim = 8});

  ModelSpec model() const;
  Index rows() const { return std::ssize(positions_); }

  // Makes one of a row's scores NaN.
  void Damage(Index row) { queries_[row * spec_.heads * spec_.head_dim] = __builtin_nanf(""); }

  // Makes the key at a position of the first sequence infinite.
  void DamageKey(Index position);

  // What IndexAppend() stores for random keys, row by row.
  std::vector<float> Append(Backend& backend) const;

  struct Chosen {
    std::vector<std::vector<std::int32_t>> slots;  // Of each row.
    std::vector<Index> spoilt_rows;
    std::vector<float> attention;  // Over those slots, queued right after they were chosen.
  };
  Chosen Select(Backend& backend) const;

  // Attention over a cache in which each row has the chosen slots as a whole sequence of its own.
  std::vector<float> AttendDensely(Backend& backend, const Chosen& chosen) const;

 private:
  BatchRows Batch(OnBackend& device) const;
  CacheLayer Cache(OnBackend& device, const std::vector<float>& values, Index width,
                   Index rope_dim = 0) const;
  MlaAttendArgs Attention(OnBackend& device, const BatchRows& batch,
                          const std::vector<float>& latents) const;
  Index latent_width() const { return mla_.latent_dim + mla_.rope_dim; }

  IndexerSpec spec_;
  MlaSpec mla_;
  CacheType type_;
  Random random_;
  RandomMatrix latent_up_;
  std::vector<std::int32_t> positions_;
  std::vector<std::int32_t> table_starts_;
  std::vector<std::int32_t> pages_;
  std::vector<float> keys_;  // These two by slot.
  std::vector<float> latents_;
  std::vector<float> queries_;
  std::vector<float> head_weights_;
  std::vector<float> attention_queries_;
};

}  // namespace kimi::test
