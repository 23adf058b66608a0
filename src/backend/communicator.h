// The seam between the ranks of a model that is split.
#pragma once

#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <span>

#include "base/numeric.h"
#include "kimi/result.h"

namespace kimi {

// How the ranks are arranged: in stages of layers, whose ranks each have a part of every layer.
// Rank 0 is in the last stage, so that the logits arise where they are sampled.
struct Grid {
  int rank = 0;
  int width = 1;  // The ranks of one stage, whose numbers are consecutive.
  int stages = 1;

  constexpr int size() const { return width * stages; }
  constexpr int stage() const { return stages - 1 - rank / width; }
  constexpr int place() const { return rank % width; }
  constexpr bool first_stage() const { return stage() == 0; }
  constexpr bool last_stage() const { return rank < width; }
  constexpr int RankOf(int in_stage, int at_place) const {
    return (stages - 1 - in_stage) * width + at_place;
  }

  // The ranks at the same place in the neighbouring stages.
  constexpr int previous() const { return rank + width; }
  constexpr int next() const { return rank - width; }
};

// [rows, width] in the backend's memory. It is empty if `width` is 0.
struct Block {
  float* data = nullptr;
  Index rows = 0;
  Index width = 0;

  constexpr Index size() const { return rows * width; }
  bool operator==(const Block&) const = default;
};

// Replaces each block by its sum over the ranks of the stage. All get the same bits.
struct SumArgs {
  std::array<Block, 2> blocks;

  bool operator==(const SumArgs&) const = default;
};

// Row i of `out`, which is Grid::width times as wide, becomes row i of each rank's `part` in turn.
struct JoinArgs {
  Block part;
  float* out;

  bool operator==(const JoinArgs&) const = default;
};

struct ZeroArgs {
  Block block;

  bool operator==(const ZeroArgs&) const = default;
};

// Makes kNoExpert of each choice that is not in [first, end).
struct KeepExpertsArgs {
  std::int32_t* choices;  // [rows, per_row]
  Index rows;
  Index per_row;
  Index first;
  Index end;

  bool operator==(const KeepExpertsArgs&) const = default;
};

// The operations that only a split model needs. They are part of one backend's queue: in order with
// its operations, from the same thread, and they allocate nothing. The ranks that take part in one
// all give it the same sizes.
class Communicator {
 public:
  virtual ~Communicator() = default;

  virtual void Sum(const SumArgs& args) = 0;
  virtual void Join(const JoinArgs& args) = 0;
  virtual void Send(const Block& block) = 0;     // To Grid::next().
  virtual void Receive(const Block& block) = 0;  // From Grid::previous().
  virtual void Zero(const ZeroArgs& args) = 0;
  virtual void KeepExperts(const KeepExpertsArgs& args) = 0;

  // Why the ranks have lost each other, as far as is known without waiting. That is for good: later
  // collectives do nothing, and no longer wait.
  virtual Status status() const = 0;
};

// How long one rank waits for another. Then both are of no more use.
using Patience = std::chrono::duration<double>;

// Messages among all ranks, in the host's memory. Each call is made by all, with the same sizes,
// and by one thread of each at a time. After a failure, all fail.
class Channel {
 public:
  virtual ~Channel() = default;

  virtual int rank() const = 0;
  virtual int size() const = 0;

  virtual Status Broadcast(std::span<std::byte> bytes, int root) = 0;

  // `all` receives each rank's `own` in turn.
  virtual Status Gather(std::span<const std::byte> own, std::span<std::byte> all) = 0;

  // Says that this rank will not keep in step. On a channel among threads the others learn it at
  // once, and otherwise when their patience ends.
  virtual void Abandon(const Status& why) noexcept = 0;

  // The failure, if there has been one. Callable from any thread.
  virtual Status status() const = 0;
};

}  // namespace kimi
