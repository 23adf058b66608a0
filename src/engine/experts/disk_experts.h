#pragma once

#include <absl/container/inlined_vector.h>

#include <cstdint>
#include <vector>

#include "base/memory.h"
#include "engine/experts/host_experts.h"
#include "engine/experts/image_reader.h"
#include "engine/experts/shelves.h"
#include "engine/experts/traffic.h"

namespace kimi {

// Experts that are read from their files into a cache of fixed size, ahead of their use.
//
// A step goes through the layers in order, and often needs more than the cache holds. Evicting the
// least recently used would then evict each expert just before its turn. So it is the least often
// used that goes, by the counts from before this step, and among equals the one used last.
//
// While the model attends, the drive would be idle. It then reads the likeliest of a forecast, for
// as long as those turn out right more often than not.
class DiskExperts final : public HostExperts {
 public:
  // All three must outlive the store. `weights` are the mapped views.
  DiskExperts(const ModelWeights& weights, const WeightFiles& files, ExpertTraffic& traffic)
      : weights_(weights), traffic_(traffic), reader_(files) {}

  Status Reserve(const Shelves& shelves, Index bytes);

  const FfnWeights& Expert(Index layer, Index expert) const override;
  void Request(Index layer, ExpertList experts) override;
  Result<Index> Next(Index most) override;
  void Forecast(ExpertList experts) override;

 private:
  // About as many as a drive reads during one layer's attention.
  static constexpr std::size_t kGuesses = 2;

  struct Slot;

  struct Record {  // Of one expert.
    Slot* slot = nullptr;
    float uses = 0;
    bool used_in_step = false;
    bool awaited = false;  // Whether it is in the request and not yet used, or a guess.
  };

  struct Slot {
    std::byte* memory = nullptr;
    Record* tenant = nullptr;
    std::uint64_t last_use = 0;
    bool pinned = false;  // Between being issued and being released.
    bool fresh = false;   // Whether it was read for this request.
    Index uncounted = 0;  // The bytes of its read, until a request has needed them.
    FfnWeights views;
    ImageReader::Job job;
  };

  Record& Requested(Index place) { return records_[layer_][request_[place]]; }

  void BeginStep();
  void Issue();
  void BeginRead(Index layer, Index expert);
  void JudgeGuesses(Index layer, ExpertList experts);
  Slot* FindVictim(Index shelf);
  void Release(Index end);
  void Settle(Slot& slot);

  const ModelWeights& weights_;
  ExpertTraffic& traffic_;
  Shelves shelves_;
  Buffer memory_;
  std::vector<std::vector<Slot>> slots_;      // By shelf.
  std::vector<std::vector<Record>> records_;  // By layer.
  std::uint64_t clock_ = 0;
  Index steps_ = 0;

  // The request. Its experts are first issued, which pins them and starts any read; then handed
  // out; then released.
  Index layer_ = 0;
  std::vector<std::int32_t> request_;
  Index released_ = 0;
  Index handed_ = 0;
  Index issued_ = 0;
  Index fresh_ = 0;  // Among those that are pinned.

  absl::InlinedVector<Record*, kGuesses> guesses_;  // From the last forecast.
  float accuracy_ = 1;                              // Of the latest.

  ImageReader reader_;  // Last, so that its threads end before the slots do.
};

}  // namespace kimi
