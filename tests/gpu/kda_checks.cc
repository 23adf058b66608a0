// Kimi Delta Attention.
#include <algorithm>
#include <numeric>

#include "backend/cuda_thresholds.h"
#include "backend/reference/reference_backend.h"
#include "gpu/check.h"
#include "gpu/compare.h"
#include "gpu/counters.h"
#include "support/kda_case.h"

namespace kimi::gpu_check {
namespace {

using cuda::kChunkedKdaRows;
using test::KdaCase;
using test::KdaInputs;
using test::KdaResult;

// Two bf16 hold 16 bits of a value or more, and a product leaves out a term of the same order.
constexpr Tolerance kSplitTolerance = {5e-5, 5e-4};

void ExpectSame(const KdaResult& actual, const KdaResult& expected, Tolerance tolerance) {
  ExpectClose("out", actual.out, expected.out, tolerance);
  ExpectClose("state", actual.states, expected.states, tolerance);
}

void CheckCase(Precision precision, const KdaCase& test, const std::vector<Index>& steps) {
  ReferenceBackend reference;
  const KdaResult expected = test.On(reference, test.rows());
  Rig rig(precision, test.model(), test.rows());
  for (const Index step : steps) {
    const Trace trace("size ", test.model().kda.head_dim, ", steps of ", step);
    const bool split = precision == Precision::kFast && step >= kChunkedKdaRows;
    ExpectSame(test.On(rig.backend(), step), expected, split ? kSplitTolerance : kExactTolerance);
  }
}

KIMI_CHECK_PRECISIONS(Ragged, "kda/ragged", Runs::kAlways) {
  const std::vector<Index> lengths = {1, 35, 2, kChunkedKdaRows};
  CheckCase(precision, KdaCase({BySize(1, 2, 96), 128, 4, -5}, lengths), {1, 17, 100});
  CheckCase(precision, KdaCase({2, 128, 4}, {50}, KdaInputs::kRandom, Encoding::kBf16), {33});
}

KIMI_CHECK(OtherSizes, "kda/other_sizes", Runs::kAlways) {
  for (const KdaSpec& spec : {KdaSpec{3, 16, 4, -5}, KdaSpec{2, 7, 16}, KdaSpec{1, 128, 1},
                              KdaSpec{1, BySize(40, 300, 300), 2, -1}}) {
    CheckCase(Precision::kFast, KdaCase(spec, {1, 5, 2}, KdaInputs::kRandom, Encoding::kF16), {2});
  }
}

// More of them end in a short chunk than there is room for, so the last go token by token.
KIMI_CHECK(ManySequences, "kda/many_sequences", Runs::kUnlessSmall) {
  CheckCase(Precision::kFast, KdaCase({1, 128, 4, -5}, std::vector(12, kChunkedKdaRows + 1)),
            {100});
}

KIMI_CHECK(HardInputs, "kda/hard_inputs", Runs::kAlways) {
  for (const KdaInputs inputs : test::kHardKdaInputs) {
    const Trace trace("inputs ", static_cast<int>(inputs));
    const KdaCase test({1, 128, 4}, {BySize(40, 200, 200)}, inputs);
    Rig chunked(Precision::kFast, test.model(), test.rows());
    Rig stepwise(Precision::kExact, test.model(), test.rows());
    ReferenceBackend reference;
    const KdaResult actual = test.On(chunked.backend(), test.rows());
    ExpectSame(actual, test.On(stepwise.backend(), test.rows()), kSplitTolerance);
    ExpectSame(actual, test.On(reference, test.rows()), kSplitTolerance);
  }
}

// Nothing decays here, so rounding errors add up for as long as the keys stay parallel.
KIMI_CHECK(Drift, "kda/drift", Runs::kUnlessSmall) {
  const KdaCase test({1, 128, 4}, {2048}, KdaInputs::kParallelKeys);
  Rig rig(Precision::kFast, test.model(), test.rows());
  ReferenceBackend reference;
  ExpectSame(test.On(rig.backend(), test.rows()), test.On(reference, test.rows()), {2e-4, 3e-3});
}

// Whether decoding or prefilling, a step moves each sequence's state once each way.
void ExpectStateMovesOnce(Precision precision, Index sequences, Index rows, std::size_t launches) {
  const Trace trace(sequences, " sequences of ", rows);
  const KdaSpec spec{3, 128, 4, -5};
  const KdaCase test(spec, std::vector(sequences, rows));
  Rig rig(precision, test.model(), test.rows());
  test::OnBackend device(rig.backend());
  std::vector<Index> all(test.rows());
  std::iota(all.begin(), all.end(), 0);
  KdaArgs args = test.Arguments(device, all);

  const Index size = spec.heads * KdaHeadState(spec);
  const float* before = rig.Upload(std::vector<float>(sequences * size, 0.01F));
  auto* after = rig.Output<float>(sequences * size);
  std::vector<SequenceRows> table;
  table.reserve(sequences);
  for (Index i = 0; i < sequences; ++i) {
    table.push_back({before + i * size, after + i * size, static_cast<std::int32_t>(i * rows),
                     static_cast<std::int32_t>(rows)});
  }
  args.sequences = rig.Upload(table);
  args.sequence_count = sequences;
  const Counted counted = Count(rig, [&] { rig->Kda(args); });
  Expect(counted.launches.size() == launches, Text(counted.launches.size(), " launches"));

  // The convolutions' history, which is a fifteenth of the state, is also read to be moved on.
  const Index bytes = BytesOf<float>(sequences * size);
  const std::array<const void*, 1> old_state = {before};
  const std::array<const void*, 1> new_state = {after};
  const Index loaded = BytesLoadedFrom(counted, old_state);
  const Index stored = BytesStoredTo(counted, new_state);
  Expect(loaded >= bytes && 100 * loaded <= 105 * bytes, Text("loaded ", loaded, " of ", bytes));
  Expect(stored == bytes, Text("stored ", stored, " of ", bytes));
  Expect(BytesLoadedFrom(counted, new_state) == 0, "the new state was read");
  Expect(BytesStoredTo(counted, old_state) == 0, "the old state was written");
}

KIMI_CHECK_PRECISIONS(DecodeTraffic, "traffic/kda_decode", Runs::kInEmulator) {
  for (const Index sequences : {1, 5}) ExpectStateMovesOnce(precision, sequences, 1, 1);
}

KIMI_CHECK(PrefillTraffic, "traffic/kda_prefill", Runs::kInEmulator) {
  ExpectStateMovesOnce(Precision::kFast, 1, 100, 3);
}

}  // namespace
}  // namespace kimi::gpu_check
