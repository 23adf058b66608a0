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

  // After a failure no grid is under way, and Lost() tells the jobs that had a part in it.
  Status Work(Seconds duration);
  bool Lost(const Job& job) const;

  // A grid that is under way goes on while its job is away, as callers of Model::Step() are. These
  // two end it, and free its memory: once its job has failed or no sequence has it, unless another
  // job claims it.
  void Abandon(const Job& job) noexcept;
  void DropUnwanted() noexcept;
  bool busy() const;

  // Adds to `out` the rows of a job whose claim was met, from its track's end to `end`.
  void Lookup(const Job& job, Index end, std::vector<EmbeddedRows>& out) const;

  void Clear() noexcept;  // Drops all.
  Index encoded() const { return encoded_; }

 private:
  struct Encoding {
    TokenId id = 0;  // 0 for none.
    GridShape shape;
    Buffer rows;
    std::uint64_t last_claimed = 0;         // In the cache: the round.
    std::weak_ptr<const NamedGrid> wanted;  // Under way: expired once it is not.
  };

  struct Claimed {
    GridRef grid;
    Track* track;  // Null if it is only looked ahead to.
  };

  std::span<const TokenId> Reach(const Job& job) const;
  Index BytesFor(const GridShape& shape) const { return plan_.vision->RowBytes(shape.tokens()); }
  bool IsClaimed(TokenId id) const;
  bool AddClaim(const GridRef& grid, Track* track);
  const Claimed* NextToDeal() const;
  Status Deal();
  bool MakeRoom(Index bytes);

  Engine& engine_;
  const Plan& plan_;
  std::vector<Claimed> claims_;
  Index claimed_bytes_ = 0;
  std::uint64_t round_ = 0;
  std::vector<Encoding> cache_;
  std::vector<Encoding> under_way_;  // For each rank,
  std::vector<TowerTask> tasks_;     // and so is this.
  std::vector<TokenId> lost_;
  std::uint64_t deals_ = 0;
  Index encoded_ = 0;
};

}  // namespace kimi
