#pragma once

#include <array>
#include <cstdint>

#include "backend/host_link.h"
#include "cuda/stream.h"
#include "encoding/matrix.h"

namespace kimi::cuda {

// Copies weights to the GPU in the layout of cuda_layout.h. They pass through two pinned
// buffers, so that the host fills one while the GPU empties the other.
class Placer {
 public:
  // `workers`, if set, share the filling.
  explicit Placer(Stream& stream, ParallelFor workers = {})
      : stream_(stream), workers_(std::move(workers)) {}

  Status Reserve();

  Matrix Place(const Matrix& stored, void* memory);

  // Copies a few bytes as they are. They have been read when the call returns.
  void Copy(void* device, const void* host, Index bytes);

 private:
  struct Stage {
    Buffer memory;
    Event emptied;
  };

  // Copies `rows` rows of `pitch` bytes to `device`. fill(row, at, count, to) makes `count` bytes
  // of a row, from byte `at`; rows are cut only at multiples of `unit`.
  template <typename Fill>
  void CopyRows(std::uint8_t* device, Index rows, Index pitch, Index unit, const Fill& fill);

  template <typename Body>
  void ForEachRow(Index rows, Index row_bytes, const Body& body) const;

  // `bytes` of pinned memory that no copy is reading.
  std::uint8_t* Borrow(Index bytes);

  Stream& stream_;
  ParallelFor workers_;
  std::array<Stage, 2> stages_;
  std::size_t current_ = 0;
  Index used_ = 0;
};

}  // namespace kimi::cuda
