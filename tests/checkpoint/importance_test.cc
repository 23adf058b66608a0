#include "checkpoint/importance.h"

#include <cmath>

#include "support/compare.h"
#include "support/files.h"
#include "support/gguf_writer.h"
#include "support/safetensors_writer.h"
#include "support/status.h"

namespace kimi::test {
namespace {

using enum ErrorCode;
using Floats = std::vector<float>;

std::string I32(std::int32_t value) { return BytesOf(std::vector{value}); }

std::string Legacy(std::int32_t calls, const Floats& values) {
  return I32(1) + I32(1) + "w" + I32(calls) + I32(static_cast<int>(values.size())) +
         BytesOf(values);
}

GgufModel Gguf() {
  return {.keys = {{"general.type", GgufText("imatrix")},
                   {"imatrix.datasets", GgufTexts({"a", "b"})},
                   {"imatrix.chunk_count", GgufU32(3)},
                   {"imatrix.chunk_size", GgufU32(10)}},
          .tensors = {{"w.in_sum2", {.shape = {2, 2}, .data = BytesOf(Floats{1, 2, 3, 4})}},
                      {"w.counts", {.shape = {2, 1}, .data = BytesOf(Floats{5, 6})}},
                      {"w.stats", {.shape = {1}, .data = BytesOf(Floats{NAN})}}}};
}

class ImportanceTest : public testing::Test {
 protected:
  Result<Importance> Read(std::string_view bytes) const {
    WriteFile(dir_ / "matrix", bytes);
    return ReadImportance(dir_ / "matrix");
  }

  TempDir dir_;
};

TEST_F(ImportanceTest, WhatIsWrittenIsReadAgain) {
  MemorySink sink;
  WriteImportance(Read(Gguf().Bytes()).value(), sink).Check();
  const Importance read = Read(BytesOf(sink.bytes)).value();
  ASSERT_EQ(read.entries.size(), 1);
  EXPECT_EQ(read.entries.at("w").sums, (Floats{1, 2, 3, 4}));
  EXPECT_EQ(read.entries.at("w").counts, (Floats{5, 6}));
  EXPECT_THAT(read.datasets, testing::ElementsAre("a", "b"));
  EXPECT_EQ(read.chunk_count, 3);
  EXPECT_EQ(read.chunk_size, 10);
}

TEST_F(ImportanceTest, ALegacyFileMayLackItsEndingButNothingElse) {
  const std::string entries = Legacy(2, {1, 3});
  const std::string whole = entries + I32(7) + I32(4) + "text";
  const Importance read = Read(whole).value();
  EXPECT_EQ(read.entries.at("w").counts, Floats{2});
  EXPECT_EQ(read.chunk_count, 7);
  EXPECT_THAT(read.datasets, testing::ElementsAre("text"));
  for (std::size_t size = 0; size < whole.size(); ++size) {
    EXPECT_EQ(Read(whole.substr(0, size)).ok(), size == entries.size()) << size;
  }
  EXPECT_TRUE(Fails(Read(whole + "x"), kDataLoss, "damaged"));
  EXPECT_TRUE(Fails(Read(I32(1) + I32(INT32_MAX) + "w"), kDataLoss, "at byte 8"));
  EXPECT_TRUE(Fails(Read(Legacy(-1, {1})), kDataLoss, "damaged"));
  EXPECT_TRUE(Fails(Read(Legacy(1, {})), kDataLoss, "`w` is empty"));
  EXPECT_TRUE(Fails(Read(Legacy(1, {-1})), kDataLoss, "negative"));
  EXPECT_TRUE(Fails(Read(I32(2) + entries.substr(4) + entries.substr(4)), kDataLoss, "twice"));
}

TEST_F(ImportanceTest, ADamagedGgufIsRefused) {
  const auto changed = [&](const auto& change) {
    GgufModel file = Gguf();
    change(file);
    return Read(file.Bytes());
  };
  EXPECT_TRUE(Fails(changed([](GgufModel& m) { m.keys.erase("general.type"); }), kInvalidArgument,
                    "not an importance matrix"));
  EXPECT_TRUE(Fails(changed([](GgufModel& m) { m.keys["imatrix.chunk_size"] = GgufU32(0); }),
                    kDataLoss, "chunk_size"));
  for (const char* name : {"w.counts", "w.in_sum2"}) {
    EXPECT_TRUE(Fails(changed([&](GgufModel& m) { m.tensors.erase(name); }), kNotFound, name));
  }
  EXPECT_TRUE(Fails(changed([](GgufModel& m) {
                      m.tensors["w.in_sum2"].shape = {1, 4};
                    }),
                    kDataLoss, "2 counts"));
  EXPECT_TRUE(Fails(changed([](GgufModel& m) {
                      m.tensors["w.counts"].data = BytesOf(Floats{1, INFINITY});
                    }),
                    kDataLoss, "not finite"));
  EXPECT_TRUE(Fails(changed([](GgufModel& m) {
                      m.tensors["w.counts"] = {GgufTensor::kBf16, {2}, "abcd"};
                    }),
                    kDataLoss, "not F32"));

  // Whatever is accepted can be used.
  const std::string whole = Gguf().Bytes();
  for (std::size_t at = 0; at < whole.size(); ++at) {
    std::string bytes = whole;
    bytes[at] = static_cast<char>(~bytes[at]);
    const Result<Importance> read = Read(bytes);
    if (!read.ok()) continue;
    for (const auto& [name, entry] : read->entries) {
      EXPECT_EQ(entry.columns() * std::ssize(entry.counts), std::ssize(entry.sums)) << at;
    }
  }
}

TEST_F(ImportanceTest, MergingWeighsALegacyFileByItsChunks) {
  Importance total = Read(Gguf().Bytes()).value();
  // Its second expert was never reached.
  MergeImportance(total, Read(Legacy(2, {1, 3, 2, 2})).value(), "old").Check();
  EXPECT_EQ(total.entries.at("w").sums, (Floats{11, 32, 3, 4}));
  EXPECT_EQ(total.entries.at("w").counts, (Floats{25, 6}));

  const Importance more{.entries = {{"a", {{1}, {1}}}, {"w", {{1, 1, 1, 1}, {1, 1, 1, 1}}}},
                        .chunk_size = 10};
  EXPECT_TRUE(Fails(MergeImportance(total, more, "other"), kInvalidArgument, "other: `w` is 4 x 1",
                    "2 x 2"));
  EXPECT_TRUE(Fails(MergeImportance(total, Read(Legacy(1, {1})).value(), "old"), kInvalidArgument,
                    "1 x 1"));
  EXPECT_TRUE(Fails(MergeImportance(total, Read(Legacy(1, {1, 1, 1, 3e38F})).value(), "old"),
                    kNonFinite, "too large"));
  EXPECT_EQ(total.entries.size(), 1);
  EXPECT_EQ(total.entries.at("w").counts, (Floats{25, 6}));
}

TEST_F(ImportanceTest, BothOfLlamaCppsFormatsGiveTheSameMeans) {
  if (!ReferenceData()) GTEST_SKIP() << "needs KIMI_REFERENCE_DATA";
  const std::filesystem::path folder = *ReferenceData() / "golden/gguf/smartquant";
  const auto means = [](const Importance::Entry& entry) {
    Floats values = entry.sums;
    for (Index i = 0; i < std::ssize(values); ++i) {
      const float count = entry.counts[i / entry.columns()];
      values[i] = count > 0 ? values[i] / count : 1;
    }
    return values;
  };
  const Importance gguf = ReadImportance(folder / "imatrix.gguf").value();
  const Importance legacy = ReadImportance(folder / "imatrix.dat").value();
  EXPECT_EQ(legacy.entries.size(), gguf.entries.size());
  for (const auto& [name, entry] : gguf.entries) {
    EXPECT_LT(RelativeError(means(legacy.entries.at(name)), means(entry)), 1e-6) << name;
  }
}

}  // namespace
}  // namespace kimi::test
