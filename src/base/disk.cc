#include "base/disk.h"

#include <sys/resource.h>

#include <span>
#include <utility>

#include "base/errors.h"
#include "base/file.h"

namespace kimi {

namespace fs = std::filesystem;

Status CheckFreeSpace(const fs::path& path, Index bytes) {
  std::error_code error;
  const fs::path folder = fs::weakly_canonical(fs::absolute(path, error), error).parent_path();
  const fs::space_info space = fs::space(folder, error);
  if (error || space.capacity == 0 || std::cmp_less_equal(bytes, space.available)) return {};
  return IoError("{}: it needs {} of disk space, but only {} is free", path.string(),
                 FormatBytes(static_cast<double>(bytes)),
                 FormatBytes(static_cast<double>(space.available)));
}

Status CheckFileSizeLimit(const fs::path& path, Index bytes) {
  rlimit limit{};
  if (getrlimit(RLIMIT_FSIZE, &limit) != 0 || static_cast<rlim_t>(bytes) <= limit.rlim_cur) {
    return {};
  }
  return IoError("{}: cannot write {} bytes: the process may write files of at most {}",
                 path.string(), bytes, limit.rlim_cur);
}

Result<std::string> ReadSmallFile(const fs::path& path, Index most_bytes) {
  KIMI_ASSIGN_OR_RETURN(const InputFile file, InputFile::Open(path));
  if (file.size() > most_bytes) {
    return InvalidArgument("{}: it has {} bytes, and such a file may have {}", path.string(),
                           file.size(), most_bytes);
  }
  std::string text(file.size(), '\0');
  KIMI_RETURN_IF_ERROR(file.Read(0, std::as_writable_bytes(std::span(text))));
  return text;
}

}  // namespace kimi
