#include "base/mapped_file.h"

#include <sys/stat.h>

#include "support/files.h"
#include "support/status.h"

namespace kimi::test {
namespace {

TEST(MappedFile, ShowsTheBytesEvenOfAnEmptyFile) {
  const TempDir dir;
  for (const std::string_view text : {"", "weights"}) {
    WriteFile(dir / "file", text);
    const MappedFile file = MappedFile::Open(dir / "file").value();
    EXPECT_EQ(file.text(), text);
    EXPECT_TRUE(IsOk(Prefault(file.bytes())));
  }
}

TEST(MappedFile, NamesWhatItCannotOpen) {
  const TempDir dir;
  EXPECT_TRUE(Fails(MappedFile::Open(dir / "absent"), ErrorCode::kNotFound, "absent"));
  EXPECT_TRUE(Fails(MappedFile::Open(dir.path()), ErrorCode::kInvalidArgument, "regular file"));
  ASSERT_EQ(mkfifo((dir / "pipe").c_str(), 0600), 0);
  EXPECT_TRUE(Fails(MappedFile::Open(dir / "pipe"), ErrorCode::kInvalidArgument, "pipe"));
  WriteFile(dir / "shard", "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n");
  EXPECT_TRUE(
      Fails(MappedFile::Open(dir / "shard"), ErrorCode::kDataLoss, "shard", "git lfs pull"));
}

}  // namespace
}  // namespace kimi::test
