#pragma once

#include <vector>

#include "engine/engine.h"
#include "engine/job.h"
#include "engine/media/grids.h"

namespace kimi {

// Gets jobs the rows of their pictures: from a cache of the most recently used, or by dealing the
// grids to the ranks' towers. That is done a little at a time, between steps. Only the scheduler's
// driver uses it.
//
// A picture whose tokens are in the attention cache never gets here.
class MediaEncoder {
 public:
  explicit MediaEncoder(Engine& engine);

  // Withdraws all claims.
  void BeginRound();

  // Whether the rows are there for what the job's next step may cover. They stay for this round,
  // and Work() makes those that are missing, unless earlier claims leave no room.
  bool Claim(const Job& job);

  // Claims later grids of the job, for ranks that would have none.
  void LookAhead(const Job& job);

  // After a failure, no grid is under way.
  Status Work(Seconds duration);

  // Adds to `out` the rows of a job whose claim was met, from its track's end to `end`.
  void Lookup(const Job& job, Index end, std::vector<EmbeddedRows>& out) const;

  void Clear() noexcept;
  Index encoded() const { return encoded_; }

 private:
  struct Encoding {
    TokenId id = 0;  // 0 for none.
    Buffer rows;
    Index bytes = 0;
    std::uint64_t last_claimed = 0;  // In the cache: the round.
    int unclaimed_turns = 0;         // On a rank.
  };

  std::span<const TokenId> Reach(const Job& job) const;
  Index BytesFor(const GridRef& grid) const;
  bool IsClaimed(TokenId id) const;
  bool AddClaim(const GridRef& grid);
  Status Deal();
  bool MakeRoom(Index bytes);

  Engine& engine_;
  const Plan& plan_;
  std::vector<GridRef> claims_;  // The most urgent first.
  Index claimed_bytes_ = 0;
  std::uint64_t round_ = 0;
  std::vector<Encoding> cache_;
  std::vector<Encoding> under_way_;  // For each rank,
  std::vector<TowerTask> tasks_;     // and so is this.
  Index encoded_ = 0;
};

}  // namespace kimi
