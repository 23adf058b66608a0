// Integer, logic and bit-field instructions.
#pragma once

#include <algorithm>
#include <climits>

#include "forms.cuh"

namespace kimi::forms {

// The reference functions work a bit or a byte at a time.

inline U32 Permuted(U32 a, U32 b, U32 selector) {
  const U64 bytes = U64{b} << 32 | a;
  U32 result = 0;
  for (int i = 3; i >= 0; --i) {
    const U32 nibble = selector >> 4 * i & 15;
    const U32 byte = bytes >> 8 * (nibble % 8) & 0xFF;
    result = result << 8 | (nibble < 8 ? byte : byte < 128 ? 0 : 0xFF);
  }
  return result;
}

template <typename T>
T Extracted(T a, U32 start, U32 length, bool is_signed) {
  constexpr U32 kTop = 8 * sizeof(T) - 1;
  const T fill = is_signed && length != 0 ? a >> std::min(start + length - 1, kTop) & 1 : 0;
  T result = 0;
  for (U32 i = 0; i <= kTop; ++i) {
    result |= (i < length && start + i <= kTop ? a >> (start + i) & 1 : fill) << i;
  }
  return result;
}

inline U32 Inserted(U32 field, U32 into, U32 start, U32 length) {
  for (U32 i = 0; i < length && start + i < 32; ++i) {
    into = (into & ~(1u << (start + i))) | (field >> i & 1) << (start + i);
  }
  return into;
}

inline U32 Reversed(U32 a) {
  U32 result = 0;
  for (int i = 0; i < 32; ++i) result |= (a >> i & 1) << (31 - i);
  return result;
}

inline S32 TopBit(U64 a) { return a == 0 ? -1 : 63 - __builtin_clzll(a); }

inline U32 DotOfBytes(U32 a, U32 b, U32 sum) {
  for (int i = 0; i < 32; i += 8) sum += std::int8_t(a >> i) * std::uint8_t(b >> i);
  return sum;
}

struct IntegerForms {
  static __host__ __device__ void Run(Thread t) {
#ifndef __CUDA_ARCH__
    const auto [A, B, C] = t.warp[t.lane];
    const U32 a = A, b = B, c = C;
    const S32 sa = a, sb = b;
    const U32 n = b & 63, m = c & 63;
#endif
    FORM("add.s32 d, a, b", a + b);
    FORM("add.sat.s32 d, a, b", S32(std::clamp<S64>(S64{sa} + sb, INT_MIN, INT_MAX)));
    FORM("sub.s64 D, A, B", A - B);
    FORM("add.s16 hd, ha, -3", U16(a - 3));
    FORM("neg.s32 d, a", -a);
    FORM("abs.s32 d, a", sa < 0 ? -a : a);
    FORM("mul.lo.s64 D, A, B", A * B);
    FORM("mul.hi.s32 d, a, b", S32(S64{sa} * sb >> 32));
    FORM("mul.hi.u32 d, a, b", U32(U64{a} * b >> 32));
    FORM("mul.hi.u64 D, A, B", U64(__uint128_t{A} * B >> 64));
    FORM("mul.hi.s64 D, A, B", U64(__int128_t{S64(A)} * S64(B) >> 64));
    FORM("mul.wide.s32 D, a, b", S64{sa} * sb);
    FORM("mul.wide.u16 d, ha, hb", U32{U16(a)} * U16(b));
    FORM("mul.wide.s16 d, ha, hb", S16(a) * S16(b));
    FORM("mad.lo.s32 d, a, b, c", a * b + c);
    FORM("mad.hi.u32 d, a, b, c", U32(U64{a} * b >> 32) + c);
    FORM("mad.wide.u32 D, a, b, C", U64{a} * b + C);
    FORM("mul24.lo.u32 d, a, b", (a & 0xFFFFFF) * (b & 0xFFFFFF));
    FORM("or.b32 b, b, 2; and.b32 b, b, -2; div.s32 d, a, b", sa / ((sb | 2) & -2));
    FORM("or.b32 b, b, 2; and.b32 b, b, -2; rem.s32 d, a, b", sa % ((sb | 2) & -2));
    FORM("or.b64 B, B, 1; div.u64 D, A, B", A / (B | 1));
    FORM("or.b16 hb, hb, 1; rem.u16 hd, ha, hb", U16(U16(a) % U16(b | 1)));
    FORM("min.s32 d, a, b", std::min(sa, sb));
    FORM("max.u32 d, a, b", std::max(a, b));
    FORM("min.s16 hd, ha, hb", std::min(S16(a), S16(b)));
    FORM("max.s64 D, A, B", std::max<S64>(A, B));
    FORM("sad.u32 d, a, b, c", c + (a < b ? b - a : a - b));
    FORM("dp4a.s32.u32 d, a, b, c", DotOfBytes(a, b, c));
    FORM("add.cc.u32 u, a, b; addc.u32 v, c, 0; mov.b64 D, {u, v}", (U64{c} << 32) + a + b);
    FORM("sub.cc.u32 u, a, b; subc.u32 v, c, 0; mov.b64 D, {u, v}", (U64{c} << 32) + a - b);
    FORM("mad.lo.cc.u32 u, a, b, c; madc.hi.u32 v, a, b, 0; mov.b64 D, {u, v}", U64{a} * b + c);
    FORM("add.cc.u64 C, A, B; addc.cc.u64 C, A, 0; addc.u64 D, 0, 0", U64{A + B < A && A + 1 == 0});

    FORM("xor.b64 D, A, B", A ^ B);
    FORM("not.b16 hd, ha", U16(~a));
    FORM("cnot.b32 d, a", U32{a == 0});
    FORM("lop3.b32 d, a, b, c, 0xEA", (a & b) | c);
    FORM("lop3.b32 d, a, b, c, 0x6A", (a & b) ^ c);
    FORM("lop3.b32 d, a, b, c, 0x1B", ~((a & c) | (b & ~c)));
    FORM("and.b32 b, b, 63; shl.b32 d, a, b", U32(U64{a} << n));
    FORM("and.b32 b, b, 63; shr.u32 d, a, b", U32(U64{a} >> n));
    FORM("and.b32 b, b, 63; shr.s32 d, a, b", S32(S64{sa} >> n));
    FORM("and.b32 b, b, 63; shr.s16 hd, ha, b", S16(S64{S16(a)} >> n));
    FORM("and.b32 b, b, 63; shr.u16 hd, ha, b", U16(U64{U16(a)} >> n));
    FORM("and.b32 b, b, 127; shl.b64 D, A, b", U64(__uint128_t{A} << (b & 127)));
    FORM("and.b32 b, b, 127; shr.s64 D, A, b", S64(__int128_t{S64(A)} >> (b & 127)));
    FORM("shf.l.wrap.b32 d, a, b, c", U32((U64{b} << 32 | a) << c % 32 >> 32));
    FORM("shf.r.wrap.b32 d, a, b, c", U32((U64{b} << 32 | a) >> c % 32));
    FORM("shf.r.clamp.b32 d, a, b, c", U32((U64{b} << 32 | a) >> std::min(c, 32u)));
    FORM("prmt.b32 d, a, b, c", Permuted(a, b, c));
    FORM("prmt.b32 d, a, b, 0x7531", Permuted(a, b, 0x7531));
    FORM("prmt.b32.f4e d, a, b, c", U32((U64{b} << 32 | a) >> c % 4 * 8));
    FORM("prmt.b32.rc8 d, a, b, c", (a >> c % 4 * 8 & 0xFF) * 0x01010101);
    FORM("and.b32 b, b, 63; and.b32 c, c, 63; bfe.u32 d, a, b, c", Extracted(a, n, m, false));
    FORM("and.b32 b, b, 63; and.b32 c, c, 63; bfe.s32 d, a, b, c", Extracted(a, n, m, true));
    FORM("and.b32 b, b, 63; and.b32 c, c, 63; bfe.s64 D, A, b, c", Extracted(A, n, m, true));
    FORM("and.b32 u, b, 63; and.b32 v, c, 63; bfi.b32 d, a, c, u, v", Inserted(a, c, n, m));
    FORM("brev.b32 d, a", Reversed(a));
    FORM("popc.b64 d, A", __builtin_popcountll(A));
    FORM("clz.b32 d, a", 31 - TopBit(a));
    FORM("bfind.u32 d, a", TopBit(a));
    FORM("bfind.s32 d, a", TopBit(sa < 0 ? ~a : a));
    FORM("bfind.shiftamt.u32 d, a", a == 0 ? -1 : 31 - TopBit(a));

    FORM("setp.lt.s32 p, a, b; selp.b32 d, a, c, p", sa < sb ? a : c);
    FORM("setp.hs.u64 p, A, B; selp.b64 D, A, C, !p", A >= B ? C : A);
    FORM("setp.gt.s16 p, ha, hb; @!p mov.b32 d, 7", S16(a) > S16(b) ? 0 : 7);
    FORM(
        "setp.lt.u32 q, b, c; setp.le.xor.s32 p|q, a, b, !q; selp.b32 d, 1, 0, p; @q add.s32 d, d, "
        "2",
        (sa <= sb) != (b >= c) ? 1 : 2);
    FORM("setp.lt.u32 p, a, b; setp.gt.u32 q, b, c; and.pred p, p, q; selp.b32 d, 1, 0, p",
         U32{a < b && b > c});
    FORM("set.ne.u32.s32 d, a, b", a != b ? -1 : 0);
    FORM("slct.b32.s32 d, b, c, a", sa >= 0 ? b : c);

    FORM("mov.b32 {hb, hd}, a", U16(a >> 16));
    FORM("mov.b64 D, {ha, hb, hc, 0x1234}",
         U16(a) | U64{U16(b)} << 16 | U64{U16(c)} << 32 | 0x1234ul << 48);
    FORM("cvt.s64.s32 D, a", S64{sa});
    FORM("cvt.s64.s32 D, A", S64{sa});
    FORM("cvt.s32.s8 d, a", S32{std::int8_t(a)});
    FORM("cvt.u32.s16 d, ha", S32{S16(a)});
    FORM("cvt.s8.s32 d, a", S32{std::int8_t(a)});
    FORM("cvt.u16.u64 hd, A", U16(A));
    FORM("cvt.sat.u8.s32 d, a", std::clamp(sa, 0, 255));
    FORM("cvt.sat.s32.u64 d, A", S32(std::min<U64>(A, INT_MAX)));
  }
};

}  // namespace kimi::forms
