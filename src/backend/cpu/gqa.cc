// Work:     a task takes one key head and some rows of one sequence, a page at a time. The page's
//           keys and values are two small matrices, so the product kernels do the arithmetic.
// Numerics: a float32 softmax with a running maximum.
#include "backend/cpu/gqa.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "backend/cpu/batches.h"
#include "sampling/scores.h"

namespace kimi::cpu {
namespace {

static_assert(kTileCols == kPageTokens);

constexpr Index kTaskRows = 8;

// A task's memory, as offsets in floats.
struct Layout {
  explicit Layout(const GqaSpec& spec)
      : queries(kTaskRows * spec.group),
        stride(RoundUp(spec.head_dim, kWidestPanel)),
        mixed(queries * stride),
        sums(2 * queries * stride),
        scores(3 * queries * stride),
        decoded(scores + queries * kTileCols),
        peaks(decoded + kPageTokens * stride),
        totals(peaks + queries),
        end(totals + queries) {}

  Index queries;  // How many there can be. They come first.
  Index stride;
  Index mixed;  // What one page adds
  Index sums;   // to these.
  Index scores;
  Index decoded;
  Index peaks;
  Index totals;
  Index end;
};

class Task {
 public:
  Task(const Kernels& kernels, const GqaAttendArgs& args, const Scratch& scratch)
      : kernels_(kernels),
        args_(args),
        spec_(args.spec),
        at_(spec_),
        memory_(static_cast<float*>(scratch.driver)),
        kernel_scratch_(scratch.kernel) {}

  // Rows [begin, end) are of one sequence.
  void Run(Index begin, Index end, Index group) {
    const Index count = (end - begin) * spec_.group;
    const auto offset_of = [&](Index query) {
      return (begin + query / spec_.group) * spec_.width() +
             (group * spec_.group + query % spec_.group) * spec_.head_dim;
    };
    std::fill_n(memory_, at_.end, 0.0F);
    std::fill_n(memory_ + at_.peaks, count, std::numeric_limits<float>::lowest());
    for (Index i = 0; i < count; ++i) {
      std::copy_n(args_.queries + offset_of(i), spec_.head_dim, memory_ + i * at_.stride);
    }
    Index first = FirstOf(begin);
    Index last = 0;
    for (Index row = begin; row < end; ++row) {
      first = std::min(first, FirstOf(row));
      last = std::max<Index>(last, args_.batch.positions[row]);
    }
    const Index column = (spec_.first_key_head + group) * spec_.head_dim;
    while (first <= last) {
      const Index next = std::min(RoundUp(first + 1, kPageTokens), last + 1);
      AttendPage(begin, count, column, first, next - first);
      first = next;
    }
    for (Index i = 0; i < count; ++i) {
      const float* sums = memory_ + at_.sums + i * at_.stride;
      std::transform(sums, sums + spec_.head_dim, args_.out + offset_of(i),
                     [&](float sum) { return sum / memory_[at_.totals + i]; });
    }
  }

 private:
  Index FirstOf(Index row) const {
    return args_.first_positions != nullptr ? args_.first_positions[row] : 0;
  }

  // One head's keys or values in neighbouring rows of the cache. Valid until the next call.
  Matrix Slice(Index slot, Index rows, Index column) const {
    const CacheLayer& cache = args_.cache;
    if (cache.type == CacheType::kFp8) {
      float* decoded = memory_ + at_.decoded;
      for (Index i = 0; i < rows; ++i) {
        Decode(cache.fp8().Coded(cache.Row(slot + i)), 0, column,
               std::span(decoded + i * spec_.head_dim, spec_.head_dim));
      }
      return MakeMatrix(Encoding::kF32, rows, spec_.head_dim, decoded);
    }
    Matrix slice =
        MakeMatrix(cache.type == CacheType::kF32 ? Encoding::kF32 : Encoding::kBf16, rows,
                   spec_.head_dim, cache.Row(slot) + column * (cache.row_bytes() / cache.width));
    slice.row_bytes = cache.row_bytes();
    return slice;
  }

  void AttendPage(Index first_row, Index count, Index column, Index position, Index positions) {
    const Index slot = args_.batch.Slot(first_row, position);
    float* scores = memory_ + at_.scores;
    kernels_.multiply({Slice(slot, positions, column), 0, positions,
                       Inputs{Form::kFloat, memory_, BytesOf<float>(at_.stride), count}, nullptr,
                       scores, kernel_scratch_});
    for (Index i = 0; i < count; ++i) {
      const Index row = first_row + i / spec_.group;
      const Index end = std::clamp<Index>(args_.batch.positions[row] + 1 - position, 0, positions);
      Weigh(i, std::clamp<Index>(FirstOf(row) - position, 0, end), end);
    }
    kernels_.multiply_transposed({Slice(slot, positions, spec_.key_width() + column),
                                  Inputs{Form::kFloat, scores, BytesOf<float>(kTileCols), count},
                                  memory_ + at_.mixed, at_.stride, kernel_scratch_});
    kernels_.add_scaled(memory_ + at_.sums, 1, memory_ + at_.mixed, count * at_.stride);
  }

  // Turns a query's scores into weights, of which those outside [begin, end) are 0.
  void Weigh(Index query, Index begin, Index end) const {
    float* scores = memory_ + at_.scores + query * kTileCols;
    std::fill(scores, scores + begin, 0.0F);
    std::fill(scores + end, scores + kTileCols, 0.0F);
    if (begin == end) return;
    const std::span seen(scores + begin, scores + end);
    const float temperature = std::sqrt(static_cast<float>(spec_.head_dim));
    float& peak = memory_[at_.peaks + query];
    float& total = memory_[at_.totals + query];
    const std::optional<float> highest = HighestScore(seen);
    if (!highest) {
      total = std::numeric_limits<float>::quiet_NaN();
      return;
    }
    if (*highest > peak) {
      const float shrink = std::exp((peak - *highest) / temperature);
      total *= shrink;
      for (float& sum : std::span(memory_ + at_.sums + query * at_.stride, spec_.head_dim)) {
        sum *= shrink;
      }
      peak = *highest;
    }
    Exponentiate(seen, peak, temperature, seen);
    total += std::reduce(scores, scores + kTileCols);
  }

  const Kernels& kernels_;
  const GqaAttendArgs& args_;
  const GqaSpec& spec_;
  Layout at_;
  float* memory_;
  void* kernel_scratch_;
};

}  // namespace

Team::Needs GqaScratchNeeds(const GqaSpec& spec) {
  return {.driver_bytes =
              BytesOf<float>(std::max(Layout(spec).end, spec.head_dim + 2 * spec.key_width()))};
}

void Append(Team& team, const GqaAppendArgs& args) {
  const GqaSpec& spec = args.spec;
  const Index half = spec.head_dim / 2;
  team.ForEach(args.batch.rows, [&](Index row, const Scratch& scratch) {
    auto* cosines = static_cast<float*>(scratch.driver);
    float* sines = cosines + half;
    for (Index i = 0; i < half; ++i) {
      const float angle =
          static_cast<float>(args.batch.positions[row]) * args.rotation.frequencies[i];
      cosines[i] = std::cos(angle) * args.rotation.magnitude;
      sines[i] = std::sin(angle) * args.rotation.magnitude;
    }
    const auto prepare = [&](const Matrix& norm, float* x, Index heads) {
      for (float* head = x; head < x + heads * spec.head_dim; head += spec.head_dim) {
        team.kernels().rms_norm(norm, args.epsilon, head, head);
        for (Index i = 0; i < half; ++i) {
          const float first = head[i];
          head[i] = first * cosines[i] - head[half + i] * sines[i];
          head[half + i] = first * sines[i] + head[half + i] * cosines[i];
        }
      }
    };
    float* both = sines + half;
    std::copy_n(args.keys + row * spec.key_width(), spec.key_width(), both);
    std::copy_n(args.values + row * spec.key_width(), spec.key_width(), both + spec.key_width());
    prepare(args.query_norm, args.queries + row * spec.width(), spec.heads);
    prepare(args.key_norm, both, spec.key_heads);
    WriteCacheRow(args.cache, args.batch, row, both);
  });
}

void Attend(Team& team, const GqaAttendArgs& args) {
  const BatchRows& batch = args.batch;
  for (Index first = 0, end = 0; first < batch.rows; first = end) {
    while (end < batch.rows && batch.table_starts[end] == batch.table_starts[first]) ++end;
    const Index groups = args.spec.heads / args.spec.group;
    team.ForEach(CeilDiv(end - first, kTaskRows) * groups, [&](Index task, const Scratch& scratch) {
      const Index begin = first + task / groups * kTaskRows;
      Task(team.kernels(), args, scratch)
          .Run(begin, std::min(begin + kTaskRows, end), task % groups);
    });
  }
}

}  // namespace kimi::cpu
