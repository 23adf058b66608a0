// Requesting weights before they are needed.
#pragma once

#include "backend/cpu/kernels.h"
#include "backend/cpu/kernels/vector_types.h"

namespace kimi::cpu::KIMI_ISA {

// How far ahead of a stream of weights memory is requested.
inline constexpr Index kPrefetchBytes = 8192;

// Addresses to prefetch are integers, because they may leave their object.
KIMI_INLINE Index AddressOf(const void* pointer) { return reinterpret_cast<Index>(pointer); }

enum class Cache : std::uint8_t { kSecondLevel = 2, kFirstLevel = 3 };

template <Index kBytes, Cache kCache = Cache::kFirstLevel>
KIMI_INLINE void Prefetch(Index address) {
  Unroll<CeilDiv(kBytes, 64)>([&](auto line) KIMI_INLINE_LAMBDA {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    __builtin_prefetch(reinterpret_cast<const void*>(address + Index{64} * line), 0,
                       static_cast<int>(kCache));
  });
}

// A product's rows and then its upcoming ones, as one stream. With none, its own come again:
// the rows after them are another thread's.
class RowStream {
 public:
  KIMI_INLINE explicit RowStream(const Product& product)
      : row_bytes_(product.weights.row_bytes),
        rows_(product.rows),
        first_(AddressOf(product.weights.Row(product.first_row))),
        upcoming_(product.upcoming == nullptr ? first_ : AddressOf(product.upcoming)),
        lead_(CeilDiv(kPrefetchBytes, row_bytes_)) {}

  KIMI_INLINE Index Start(Index row) const {
    return row < rows_ ? first_ + row * row_bytes_ : upcoming_ + (row - rows_) * row_bytes_;
  }

  // While reading `row`, how many bytes ahead to prefetch.
  KIMI_INLINE Index Lead(Index row) const { return Start(row + lead_) - Start(row); }

 private:
  Index row_bytes_;
  Index rows_;
  Index first_;
  Index upcoming_;
  Index lead_;  // In rows.
};

}  // namespace kimi::cpu::KIMI_ISA
