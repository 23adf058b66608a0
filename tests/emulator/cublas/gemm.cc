#include "emulator/cublas/gemm.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <vector>

namespace kimi::emulator {
namespace {

using Index = std::int64_t;

constexpr Index kLanes = 4;
using Vector = float __attribute__((vector_size(kLanes * sizeof(float))));
using Bf16Vector = std::uint16_t __attribute__((vector_size(kLanes * sizeof(std::uint16_t))));
using BitsVector = std::uint32_t __attribute__((vector_size(sizeof(Vector))));

// A tile of C, whose sums stay in registers.
constexpr Index kTileRows = 4;
constexpr Index kTileColumns = 2;
using Tile = std::array<std::array<float, kTileColumns>, kTileRows>;

constexpr Index kMaxSplits = 5;

Index CeilDiv(Index a, Index b) { return (a + b - 1) / b; }

std::uint16_t RoundToBf16(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  return std::isnan(value) ? 0x7FFF : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}

// One item of a batch, read and written as float32.
class Matrix {
 public:
  Matrix(const Matrices& batch, Index item, const library::KernelMemory& memory)
      : batch_(batch), item_(item), memory_(memory), narrow_(CeilDiv(batch.rows, kLanes)) {}

  // The vectors that hold a column, whose spare lanes must be zero and stay so.
  Index column_vectors() const { return std::ssize(narrow_); }

  void ReadColumn(Index column, Vector* out) {
    if (!batch_.bf16) return memory_.read(Start(column), Bytes(out), batch_.column_bytes());
    memory_.read(Start(column), Bytes(narrow_.data()), batch_.column_bytes());
    for (const Bf16Vector narrow : narrow_) {
      *out++ = std::bit_cast<Vector>(__builtin_convertvector(narrow, BitsVector) << 16);
    }
  }

  void WriteColumn(Index column, Vector* in) {
    for (Index i = 0; batch_.bf16 && i < batch_.rows; ++i) {
      narrow_[i / kLanes][i % kLanes] = RoundToBf16(in[i / kLanes][i % kLanes]);
    }
    memory_.write(Start(column), batch_.bf16 ? Bytes(narrow_.data()) : Bytes(in),
                  batch_.column_bytes());
  }

  // All rows, each padded with zeros to `depth` vectors, and their number to a whole tile.
  std::vector<Vector> ReadRows(Index depth) {
    std::vector<Vector> rows(column_vectors() * kLanes * depth);
    std::vector<Vector> column(column_vectors());
    for (Index j = 0; j < batch_.columns; ++j) {
      ReadColumn(j, column.data());
      for (Index i = 0; i < batch_.rows; ++i) {
        rows[i * depth + j / kLanes][j % kLanes] = column[i / kLanes][i % kLanes];
      }
    }
    return rows;
  }

 private:
  static_assert(kLanes % kTileRows == 0 && kLanes % kTileColumns == 0);

  static std::byte* Bytes(void* data) { return static_cast<std::byte*>(data); }
  void* Start(Index column) const {
    return Bytes(const_cast<void*>(batch_.data)) + batch_.ColumnOffset(item_, column);
  }

  const Matrices& batch_;
  Index item_;
  const library::KernelMemory& memory_;
  std::vector<Bf16Vector> narrow_;
};

// The products of kTileRows lines of `a` with kTileColumns lines of `b`, each `depth` vectors long
// and summed in `splits` parts.
Tile MultiplyTile(const Vector* a, const Vector* b, Index depth, Index splits) {
  Tile tile = {};
  for (Index split = 0; split < splits; ++split) {
    Vector sums[kTileRows][kTileColumns] = {};
    const Index end = depth * (split + 1) / splits;
    for (Index k = depth * split / splits; k < end; ++k) {
#pragma GCC unroll 8
      for (Index cell = 0; cell < kTileRows * kTileColumns; ++cell) {
        const Index i = cell / kTileColumns;
        const Index j = cell % kTileColumns;
        sums[i][j] += a[i * depth + k] * b[j * depth + k];
      }
    }
    for (Index i = 0; i < kTileRows; ++i) {
      for (Index j = 0; j < kTileColumns; ++j) {
        const Vector sum = sums[i][j];
        tile[i][j] += (sum[0] + sum[1]) + (sum[2] + sum[3]);
      }
    }
  }
  return tile;
}

// op(A) op(B), as columns of `height` vectors. A transposed A, which is how weights come, is read a
// tile at a time.
std::vector<Vector> Product(const Gemm& gemm, Matrix a, Matrix b, Index height) {
  const Index rows = gemm.c.rows;
  const Index columns = gemm.c.columns;
  const Index depth = CeilDiv(gemm.transpose_a ? gemm.a.rows : gemm.a.columns, kLanes);
  const Index splits = 1 + (rows + columns + gemm.batch) % kMaxSplits;

  std::vector<Vector> a_lines =
      gemm.transpose_a ? std::vector<Vector>(kTileRows * depth) : a.ReadRows(depth);
  std::vector<Vector> b_lines =
      gemm.transpose_b ? b.ReadRows(depth)
                       : std::vector<Vector>(CeilDiv(columns, kTileColumns) * kTileColumns * depth);
  for (Index j = 0; !gemm.transpose_b && j < columns; ++j) b.ReadColumn(j, &b_lines[j * depth]);

  std::vector<Vector> product(columns * height);
  for (Index row = 0; row < rows; row += kTileRows) {
    const Index tile_rows = std::min(kTileRows, rows - row);
    for (Index i = 0; gemm.transpose_a && i < tile_rows; ++i) {
      a.ReadColumn(row + i, &a_lines[i * depth]);
    }
    const Vector* const a_tile = &a_lines[gemm.transpose_a ? 0 : row * depth];
    for (Index column = 0; column < columns; column += kTileColumns) {
      const Tile tile = MultiplyTile(a_tile, &b_lines[column * depth], depth, splits);
      for (Index j = column; j < std::min(column + kTileColumns, columns); ++j) {
        for (Index i = row; i < row + tile_rows; ++i) {
          product[j * height + i / kLanes][i % kLanes] = tile[i - row][j - column];
        }
      }
    }
  }
  return product;
}

}  // namespace

void Multiply(const Gemm& gemm, const library::KernelMemory& memory) {
  for (Index item = 0; item < gemm.batch; ++item) {
    Matrix c(gemm.c, item, memory);
    const Index height = c.column_vectors();
    const std::vector<Vector> product =
        Product(gemm, {gemm.a, item, memory}, {gemm.b, item, memory}, height);
    for (Index j = 0; j < gemm.c.columns; ++j) {
      std::vector<Vector> column(height);
      if (gemm.beta != 0) c.ReadColumn(j, column.data());
      for (Index i = 0; i < height; ++i) {
        column[i] = gemm.alpha * product[j * height + i] + gemm.beta * column[i];
      }
      c.WriteColumn(j, column.data());
    }
  }
}

}  // namespace kimi::emulator
