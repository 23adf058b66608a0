#include "npy_writer.h"

#include <fmt/core.h>
#include <unistd.h>

#include <string>
#include <utility>

#include "io.h"

namespace kimi::cli {

NpyWriter::NpyWriter(const std::filesystem::path& path) : target_(path) {
  if (!std::filesystem::exists(path) || std::filesystem::is_regular_file(path)) {
    target_ = std::filesystem::weakly_canonical(path);  // Replace a link's target, not the link.
    temporary_ = fmt::format("{}.{}.partial", target_.string(), getpid());
  }
  file_ = std::fopen((temporary_.empty() ? target_ : temporary_).c_str(), "wb");
  if (file_ == nullptr) ThrowSystemError("create " + path.string());
}

NpyWriter::~NpyWriter() {
  if (file_ != nullptr) std::fclose(file_);
  if (!temporary_.empty()) std::remove(temporary_.c_str());
}

void NpyWriter::WriteHeader(std::size_t rows, std::size_t columns) {
  // The magic, version 1.0 and the length of the rest, which is padded so that values start at 128.
  constexpr std::string_view kStart("\x93NUMPY\x01\x00\x76\x00", 10);
  const std::string fields =
      fmt::format("{{'descr': '<f4', 'fortran_order': False, 'shape': ({}, {})}}", rows, columns);
  const std::string header = fmt::format("{}{:<117}\n", kStart, fields);
  Write(header.data(), header.size());
}

void NpyWriter::Write(const void* data, std::size_t bytes) {
  if (std::fwrite(data, 1, bytes, file_) != bytes) ThrowSystemError("write " + target_.string());
}

void NpyWriter::Finish() {
  if (std::fclose(std::exchange(file_, nullptr)) != 0)
    ThrowSystemError("write " + target_.string());
  if (!temporary_.empty()) std::filesystem::rename(temporary_, target_);
  temporary_.clear();
}

}  // namespace kimi::cli
