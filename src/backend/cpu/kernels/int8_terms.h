#pragma once

#include "backend/cpu/kernels.h"
#include "backend/cpu/kernels/simd.h"

namespace kimi::cpu::KIMI_ISA {

// The terms of a stripe of activations that go with weight groups of kGroup columns.
template <int kGroup>
KIMI_INLINE const GroupTerms<kGroup>& TermsOf(const Int8Stripe& stripe) {
  if constexpr (kGroup == 16) {
    return stripe.by16;
  } else {
    return stripe.by32;
  }
}

}  // namespace kimi::cpu::KIMI_ISA
