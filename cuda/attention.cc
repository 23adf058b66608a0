#include "cuda/attention.h"

#include <algorithm>

#include "backend/cuda_thresholds.h"
#include "cuda/attention_rows.h"
#include "cuda/kernels/hopper/mla_wide_decode.h"
#include "cuda/kernels/mla_append.h"
#include "cuda/kernels/mla_combine.h"
#include "cuda/kernels/mla_decode.h"
#include "cuda/kernels/mla_heads.h"
#include "cuda/kernels/mla_plain.h"
#include "cuda/kernels/squares.h"
#include "cuda/tuning.h"

namespace kimi::cuda {
namespace {

static_assert(kGraphRows <= kMlaDecodeRows && kGraphRows < kExpandedAttentionRows);

// Cuts an operation into passes of about equal size that fit the absorbed form's scratch memory.
void ForEachPass(const MlaAttendArgs& args, const auto& body) {
  const Index rows = args.batch.rows;
  const Index each = CeilDiv(rows, CeilDiv(rows, kMlaDecodeRows));
  for (Index first = 0; first < rows; first += each) {
    body(RowsOf(args, first, std::min(each, rows - first)));
  }
}

Activations LatentsIn(const Buffer& buffer, const MlaSpec& spec, Element element) {
  return {buffer.as<void>(), element, spec.heads * spec.latent_dim, spec.latent_dim};
}

Result<Buffer> AllocateScratch(Index bytes) {
  return AllocateDevice(bytes, "attention's scratch memory");
}

}  // namespace

// Whether the tensor-core kernels are to be used with a cache that is not float32.
bool Attention::CanDecode(const MlaSpec& spec) const {
  return precision_ == Precision::kFast && spec.heads > 0 && MlaDecodeCovers(spec);
}

bool Attention::CanDecode(const MlaAttendArgs& args) const {
  return CanDecode(args.spec) && args.cache.type != CacheType::kF32;
}

// Whether the product with key_up or value_up goes with the kernel beside it.
bool Attention::Fuses(const HeadMatrices& matrices, Index rows) const {
  return rows <= std::min<Index>(stream_.tuning().decode.fused_rows, kFewRows) &&
         SuitsPieces(matrices);
}

Status Attention::Reserve(const ModelSpec& spec, Index max_rows) {
  if (spec.mla.heads == 0 && spec.draft.mla.heads == 0) return {};
  can_expand_ = CanDecode(spec.mla) && ExpandedAttention::Covers(spec.mla) &&
                max_rows >= kExpandedAttentionRows;
  KIMI_RETURN_IF_ERROR(ReserveAbsorbed(spec, std::min(max_rows, kMlaDecodeRows)));
  if (can_expand_) KIMI_RETURN_IF_ERROR(expanded_.Reserve(spec.mla, max_rows));
  if (precision_ == Precision::kFast && max_rows > kGraphRows) {
    KIMI_ASSIGN_OR_RETURN(host_batch_,
                          AllocatePinned(BytesOf<std::int32_t>(2 * max_rows), "step inputs"));
    runs_.reserve(2 * CeilDiv(max_rows, kExpandedAttentionRows) + 1);
  }
  return {};
}

Status Attention::ReserveAbsorbed(const ModelSpec& spec, Index rows) {
  Index bytes = 0;
  Index decode_bytes = 0;
  Index heads = 0;
  for (const MlaSpec& mla : {spec.mla, spec.draft.layers.empty() ? spec.mla : spec.draft.mla}) {
    bytes = std::max(bytes, BytesOf<float>(rows * mla.heads * mla.latent_dim));
    if (!CanDecode(mla)) continue;
    bytes = std::max(bytes, MlaValuesScratchBytes(stream_.gpu(), mla, rows));
    decode_bytes = std::max(decode_bytes, MlaDecodeScratchBytes(stream_.gpu(), mla, rows));
    if (stream_.tier() == Tier::kHopper) {
      decode_bytes =
          std::max(decode_bytes, hopper::MlaWideDecodeScratchBytes(stream_.gpu(), mla, rows));
    }
    heads = std::max(heads, mla.heads);
  }
  if (bytes == 0) return {};
  KIMI_ASSIGN_OR_RETURN(absorbed_, AllocateScratch(bytes));
  KIMI_ASSIGN_OR_RETURN(mixed_, AllocateScratch(bytes));
  if (decode_bytes > 0) {
    KIMI_ASSIGN_OR_RETURN(decode_scratch_, AllocateScratch(decode_bytes));
    KIMI_ASSIGN_OR_RETURN(arrivals_, AllocateScratch(BytesOf<unsigned>(heads)));
    stream_.Zero(arrivals_.as<void>(), BytesOf<unsigned>(heads));
  }
  return {};
}

void Attention::Append(const MlaAppendArgs& args) {
  if (args.batch.rows > 0) LaunchMlaAppend(stream_, args);
}

void Attention::Attend(const MlaAttendArgs& args, double* latents) {
  if (args.batch.rows == 0) return;
  if (!CanDecode(args)) {
    AttendPlain(args, latents);
  } else if (args.batch.rows <= kGraphRows || args.batch.page_bits == 0) {
    AttendAbsorbed(args, args.batch.rows_per_sequence, latents);
  } else if (FindRuns(args.batch)) {
    for (const Run& run : runs_) {
      const MlaAttendArgs part = RowsOf(args, run.first_row, run.rows);
      if (run.expanded && args.scale > 0 && latents == nullptr) {
        expanded_.Attend(part, run.first_position);
      } else {
        AttendAbsorbed(part, run.rows / run.sequences, latents);
      }
    }
  }
}

void Attention::AppendAndAttend(const MlaAppendArgs& append, const MlaAttendArgs& attend) {
  const Index rows = attend.batch.rows;
  if (rows > 0 && CanDecode(attend) && Fuses(attend.key_up, rows) && append.spec == attend.spec &&
      append.batch == attend.batch && append.queries == attend.queries) {
    return Decode(attend, attend.batch.rows_per_sequence, &append, nullptr);
  }
  Append(append);
  Attend(attend);
}

bool Attention::FindRuns(const BatchRows& batch) {
  if (known_batch_ == batch) return true;
  auto* positions = host_batch_.as<std::int32_t>();
  auto* table_starts = positions + batch.rows;
  stream_.Copy(positions, batch.positions, BytesOf<std::int32_t>(batch.rows));
  stream_.Copy(table_starts, batch.table_starts, BytesOf<std::int32_t>(batch.rows));
  if (!stream_.Wait()) return false;

  runs_.clear();
  for (Index first = 0, end = 1; first < batch.rows; first = end++) {
    while (end < batch.rows && table_starts[end] == table_starts[first] &&
           positions[end] == positions[end - 1] + 1) {
      ++end;
    }
    const bool expanded = can_expand_ && end - first >= kExpandedAttentionRows;
    if (expanded || runs_.empty() || runs_.back().expanded) {
      runs_.push_back({first, 0, 0, positions[first], expanded});
    }
    runs_.back().rows += end - first;
    ++runs_.back().sequences;
  }
  known_batch_ = batch;
  return true;
}

void Attention::AbsorbKeys(const MlaAttendArgs& args, Element element) {
  const MlaSpec& spec = args.spec;
  const Index width = QueryWidth(spec);
  products_.Heads(args.key_up.Transpose(), spec.heads,
                  Activations::Floats(args.queries, spec.heads * width, width), args.batch.rows,
                  LatentsIn(absorbed_, spec, element));
}

void Attention::ApplyValues(const MlaAttendArgs& args, Element element, double* latents) {
  const MlaSpec& spec = args.spec;
  const Activations mixed = LatentsIn(mixed_, spec, element);
  products_.Heads(args.value_up, spec.heads, mixed, args.batch.rows,
                  Activations::Floats(args.out, spec.heads * spec.value_dim, spec.value_dim));
  if (latents != nullptr) {
    Launch(stream_, SquareRows{mixed, args.batch.rows, spec.heads * spec.latent_dim, latents});
  }
}

void Attention::AttendPlain(const MlaAttendArgs& args, double* latents) {
  ForEachPass(args, [&](const MlaAttendArgs& pass) {
    AbsorbKeys(pass, Element::kF32);
    LaunchMlaPlain(stream_, pass, absorbed_.as<float>(), mixed_.as<float>());
    ApplyValues(pass, Element::kF32, latents);
  });
}

void Attention::AttendAbsorbed(const MlaAttendArgs& args, Index rows_per_sequence,
                               double* latents) {
  ForEachPass(
      args, [&](const MlaAttendArgs& pass) { Decode(pass, rows_per_sequence, nullptr, latents); });
}

void Attention::Decode(const MlaAttendArgs& args, Index rows_per_sequence,
                       const MlaAppendArgs* append, double* latents) {
  const Index rows = args.batch.rows;
  auto* absorbed = absorbed_.as<std::uint16_t>();
  if (Fuses(args.key_up, rows)) {
    LaunchMlaAbsorb(stream_, args, absorbed, append);
  } else {
    AbsorbKeys(args, Element::kBf16);
  }

  const MlaDecodeArgs decode{.attend = args,
                             .rows_per_sequence = rows_per_sequence,
                             .appending = append != nullptr,
                             .absorbed = absorbed,
                             .scratch = decode_scratch_.as<void>()};
  const bool wide = stream_.tier() == Tier::kHopper && hopper::MlaWideDecodeCovers(args) &&
                    args.spec.heads * rows_per_sequence >= stream_.tuning().decode.hopper_queries;
  const MlaPartials partials =
      wide ? hopper::LaunchMlaWideDecode(stream_, decode) : LaunchMlaDecode(stream_, decode);

  if (latents == nullptr && Fuses(args.value_up, rows)) {
    LaunchMlaValues(stream_, args, partials, mixed_.as<float>(), arrivals_.as<unsigned>());
  } else {
    LaunchMlaCombine(stream_, args.spec, rows, partials, mixed_.as<std::uint16_t>());
    ApplyValues(args, Element::kBf16, latents);
  }
}

}  // namespace kimi::cuda
