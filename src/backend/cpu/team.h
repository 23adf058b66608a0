#pragma once

#include <absl/functional/function_ref.h>

#include <algorithm>
#include <memory>
#include <vector>

#include "backend/cpu/kernels.h"
#include "base/memory.h"
#include "base/thread_pool.h"

namespace kimi::cpu {

// One thread's private memory.
struct Scratch {
  float* tile;         // [rows, kTileCols]
  float* second_tile;  // The same.
  void* kernel;        // For the kernel being called.
  void* driver;        // For the driver that calls it.
};

// The threads of the CPU backend with their kernels and scratch memory. Each loop ends in a
// barrier, unless it has a single task. How work is cut among threads never changes a result.
class Team {
 public:
  struct Needs {
    Index rows;          // Of activations in one operation.
    Index kernel_bytes;  // Of Scratch::kernel, beyond what products need.
    Index driver_bytes;

    void Cover(const Needs& other) {
      rows = std::max(rows, other.rows);
      kernel_bytes = std::max(kernel_bytes, other.kernel_bytes);
      driver_bytes = std::max(driver_bytes, other.driver_bytes);
    }
  };
  using RangeBody = absl::FunctionRef<void(Index begin, Index end, const Scratch&)>;

  using NodeRangeBody = absl::FunctionRef<void(Index node, Index begin, Index end, const Scratch&)>;

  Team(std::shared_ptr<ThreadPool> pool, const Kernels& kernels, Precision precision)
      : pool_(std::move(pool)),
        threads_(pool_->size()),
        kernels_(kernels),
        fast_(precision == Precision::kFast) {}

  // A team that runs nothing, and only counts the memory that it is asked for.
  Team(Index threads, const Kernels& kernels, Precision precision = Precision::kExact)
      : threads_(threads), kernels_(kernels), fast_(precision == Precision::kFast) {}

  // The same threads and kernels, with no memory yet.
  Team Sibling() const {
    Team team(threads_, kernels_, fast_ ? Precision::kFast : Precision::kExact);
    team.pool_ = pool_;
    return team;
  }

  Status Reserve(const Needs& needs);

  // All scratch memory of the backend comes from here.
  Result<Buffer> Allocate(Index bytes, std::string_view purpose);
  Index allocated_bytes() const { return allocated_bytes_; }

  Index threads() const { return threads_; }
  Index nodes() const { return pool_->nodes(); }
  const Kernels& kernels() const { return kernels_; }
  bool fast() const { return fast_; }

  Form FormFor(const Matrix& weights, Index inputs) const {
    return fast_ ? kernels_.fast_form(weights, inputs) : Form::kFloat;
  }
  // A float32 cache is a request for float32 attention.
  Form FormFor(const CacheLayer& cache) const {
    return fast_ && cache.type != CacheType::kF32 ? kernels_.fast_attention_form : Form::kFloat;
  }

  void ForEach(Index count, absl::FunctionRef<void(Index, const Scratch&)> body);

  // Cuts [0, count) into ranges that start on multiples of `step`.
  void ForEachRange(Index count, Index step, RangeBody body);

  // Likewise on every NUMA node, for work on its own NodeRows of some weights.
  void ForEachNodeRange(Index count, Index step, NodeRangeBody body);

  // For light work on rows of `cols` values. Too little for a barrier stays on the calling thread.
  void ForEachRow(Index rows, Index cols, absl::FunctionRef<void(Index, const Scratch&)> body);

 private:
  std::shared_ptr<ThreadPool> pool_;
  Index threads_;
  const Kernels& kernels_;
  bool fast_;
  Index allocated_bytes_ = 0;
  Buffer scratch_memory_;
  // Null until Reserve(), so that loops which need none can run without it.
  std::vector<Scratch> scratch_ = std::vector<Scratch>(threads_);
};

}  // namespace kimi::cpu
