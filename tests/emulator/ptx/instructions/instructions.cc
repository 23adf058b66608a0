#include "ptx/instructions/instructions.h"

namespace kimi::ptx {

void DecodeInstruction(Statement& s) {
  for (const auto decode :
       {DecodeMove, DecodeFloat, DecodeInteger, DecodeBits, DecodeLoadStore, DecodeComparison,
        DecodeConversion, DecodeMatrix, DecodeCollective, DecodeBulkCopy, DecodeMbarrier,
        DecodeAsyncCopy, DecodeAtomic, DecodeControl, DecodeWarpgroup}) {
    if (decode(s)) return;
  }
  s.Reject();
}

}  // namespace kimi::ptx
