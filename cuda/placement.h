#pragma once

#include <array>
#include <cstdint>

#include "cuda/stream.h"
#include "encoding/matrix.h"

namespace kimi::cuda {

// Copies weights to the GPU in the layout of kernels/layout.h. They pass through two pinned
// buffers, so that the host fills one while the GPU empties the other.
class Placer {
 public:
  explicit Placer(Stream& stream) : stream_(stream) {}

  Status Reserve();

  static Index PlacedBytes(const Matrix& stored);
  Matrix Place(const Matrix& stored, void* memory);

 private:
  struct Stage {
    Buffer memory;
    Event emptied;
  };

  // Copies `rows` rows of `pitch` bytes to `device`. fill(row, at, count, to) makes `count` bytes
  // of a row, from byte `at`; rows are cut only at multiples of `unit`.
  template <typename Fill>
  void CopyRows(std::uint8_t* device, Index rows, Index pitch, Index unit, const Fill& fill);

  // `bytes` of pinned memory that no copy is reading.
  std::uint8_t* Borrow(Index bytes);

  Stream& stream_;
  std::array<Stage, 2> stages_;
  std::size_t current_ = 0;
  Index used_ = 0;
};

}  // namespace kimi::cuda
