// The lists of vectorised decoders. Adding one here gives its encoding every kernel. A matrix that
// none accepts still works, through the scalar Decode().
#pragma once

#include <type_traits>

#include "backend/cpu/kernels/decoders/codebook_quants.h"
#include "backend/cpu/kernels/decoders/cubic.h"
#include "backend/cpu/kernels/decoders/floats.h"
#include "backend/cpu/kernels/decoders/k_quants.h"
#include "backend/cpu/kernels/decoders/nibbles.h"
#include "backend/cpu/kernels/decoders/small_blocks.h"

namespace kimi::cpu::KIMI_ISA {

template <typename... Decoders>
struct DecoderList {
  // Calls body(std::type_identity<Decoder>) for the first that accepts `matrix`, if there is one.
  template <typename Body>
  KIMI_INLINE static bool Visit(const Matrix& matrix, const Body& body) {
    return ((Decoders::Accepts(matrix) && (body(std::type_identity<Decoders>{}), true)) || ...);
  }
};

using FloatDecoders = DecoderList<Bf16Decoder, Fp8Decoder, F32Decoder, F16Decoder>;
using IntegerDecoders =
    DecoderList<Int4Decoder, W4A8Decoder, Mxfp4Decoder, Nvfp4Decoder, Cubic2Decoder,
                CubicDecoder<3>, CubicDecoder<4>, AnyCubicDecoder, Q4_0Decoder, Q4_1Decoder,
                Q5_0Decoder, Q5_1Decoder, Q8_0Decoder, Iq4NlDecoder, Mxfp4BlockDecoder, Q2KDecoder,
                Q3KDecoder, Q4KDecoder, Q5KDecoder, Q6KDecoder, Iq4XsDecoder, Iq1SDecoder,
                Iq1MDecoder, Iq2XxsDecoder, Iq2XsDecoder, Iq2SDecoder, Iq3XxsDecoder, Iq3SDecoder>;

}  // namespace kimi::cpu::KIMI_ISA
