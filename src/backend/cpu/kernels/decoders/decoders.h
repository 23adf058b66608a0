// The lists of vectorised decoders. Adding one here gives its encoding every kernel. A matrix that
// none accepts still works, through the scalar Decode().
#pragma once

#include <type_traits>

#include "backend/cpu/kernels/decoders/floats.h"
#include "backend/cpu/kernels/decoders/k_quants.h"
#include "backend/cpu/kernels/decoders/small_blocks.h"

namespace kimi::cpu::KIMI_ISA {

template <typename... Decoders>
struct DecoderList {
  // Calls body(std::type_identity<Decoder>) for the one that accepts `matrix`, if there is one.
  template <typename Body>
  KIMI_INLINE static bool Visit(const Matrix& matrix, const Body& body) {
    return ((Decoders::Accepts(matrix) && (body(std::type_identity<Decoders>{}), true)) || ...);
  }
};

using FloatDecoders = DecoderList<Bf16Decoder, Fp8Decoder, F32Decoder, F16Decoder>;
using IntegerDecoders = DecoderList<Int4Decoder, Q4_0Decoder, Q5_0Decoder, Q8_0Decoder, Q2KDecoder,
                                    Q3KDecoder, Q4KDecoder, Q5KDecoder, Q6KDecoder>;

}  // namespace kimi::cpu::KIMI_ISA
