#include "checkpoint/stored_module.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "base/errors.h"

namespace kimi {
namespace {

// A module's payload, which is its values or codes, has one of these two names.
constexpr std::string_view kWeight = "weight";
constexpr std::string_view kPacked = "weight_packed";
constexpr std::string_view kScale = "weight_scale";

ScaleType ScaleTypeOf(std::string_view dtype) {
  if (dtype == "F16") return ScaleType::kF16;
  if (dtype == "BF16") return ScaleType::kBf16;
  if (dtype == "U8" || dtype == "F8_E8M0") return ScaleType::kE8m0;
  if (dtype == "F8_E4M3") return ScaleType::kE4m3;
  if (dtype == "I8") return ScaleType::kI8;
  return dtype == "U16" ? ScaleType::kE5m9 : ScaleType::kF32;
}

// Whether `shape` is some exporter's way to write the two dimensions of `grid`.
bool Spells(const Shape& shape, const Shape& grid) {
  const Index rows = grid[0];
  const Index cols = grid[1];
  return shape == grid || shape == Shape{rows, 1, cols, 1} || (cols == 1 && shape == Shape{rows}) ||
         (rows * cols == 1 && shape.empty());
}

}  // namespace

bool StoredModule::Exists(const TensorTable& table, const std::string& name) {
  return table.Find(fmt::format("{}.{}", name, kWeight)) != nullptr ||
         table.Find(fmt::format("{}.{}", name, kPacked)) != nullptr;
}

Result<Matrix> StoredModule::Read(const QuantizationConfig& config,
                                  const std::set<Scheme>& schemes) const {
  KIMI_ASSIGN_OR_RETURN(const std::string_view payload, FindPayload());
  if (Find(payload) == nullptr) {
    const bool packed = config.method == QuantMethod::kCompressedTensors && Find(kScale) != nullptr;
    return table_.Missing(Name(packed ? kPacked : kWeight));
  }
  KIMI_ASSIGN_OR_RETURN(const std::optional<Encoding> encoding, Identify(payload));
  if (!encoding) return table_.TakeMatrix(Name(payload), {rows_, cols_});
  const auto is_stored = [&](const Scheme& scheme) { return scheme.encoding == *encoding; };
  if (std::none_of(schemes.begin(), schemes.end(), is_stored)) {
    return DataLoss("{} is stored as {}, but {} declares {}; restore the config of these weights",
                    Where(payload), InfoOf(*encoding).name, config.file, Describe(schemes));
  }

  // Despite its name, `weight_scale_inv` multiplies too.
  constexpr std::string_view kInverse = "weight_scale_inv";
  const bool inverse = *encoding == Encoding::kFp8 && Find(kScale) == nullptr &&
                       (config.method == QuantMethod::kFp8 || Find(kInverse) != nullptr);
  const std::string_view scales = inverse                        ? kInverse
                                  : *encoding == Encoding::kW4A8 ? "weight_scale_2"
                                                                 : kScale;
  KIMI_ASSIGN_OR_RETURN(const Tile tile, ChooseTile(scales, *encoding, schemes));
  if (*encoding != Encoding::kFp8 && cols_ % tile.cols != 0) {
    return Unsupported("{} has rows of {} values, but {} needs whole groups of {}", Where(payload),
                       cols_, InfoOf(*encoding).name, tile.cols);
  }

  KIMI_ASSIGN_OR_RETURN(Matrix matrix, Codes(payload, *encoding));
  if (*encoding == Encoding::kMxfp4) {
    KIMI_ASSIGN_OR_RETURN(matrix.scales, Grid(scales, {"U8", "F8_E8M0"}, tile));
  } else if (*encoding == Encoding::kNvfp4) {
    KIMI_ASSIGN_OR_RETURN(matrix.scales, Grid(scales, {"F8_E4M3"}, tile));
    KIMI_ASSIGN_OR_RETURN(matrix.factor, Nvfp4Factor(payload));
  } else if (*encoding == Encoding::kW4A8) {
    KIMI_ASSIGN_OR_RETURN(matrix.scales, Grid(scales, {"F32"}, tile));
    KIMI_ASSIGN_OR_RETURN(matrix.factor, Factor(kScale));
  } else {
    KIMI_ASSIGN_OR_RETURN(matrix.scales, Grid(scales, {"F32", "F16", "BF16"}, tile));
    // A lone scale stays in its grid, but is checked as any other scalar is.
    if (GridShape(tile) == Shape{1, 1}) KIMI_RETURN_IF_ERROR(Factor(scales).status());
  }
  return matrix;
}

Result<Matrix> StoredModule::ReadCubic(const CubicGroup* group, int part, int parts) const {
  KIMI_ASSIGN_OR_RETURN(const std::string_view payload, FindPayload());
  if (group == nullptr) {
    if (payload == kWeight) return table_.TakeMatrix(Name(kWeight), {rows_, cols_});
    return DataLoss(
        "{} is packed, but the config ignores that module or has no target for it; restore the "
        "config of these weights",
        Where(kPacked));
  }
  if (Find(kWeight) != nullptr) {
    return DataLoss(
        "{} is not packed, but the config's group `{}` targets that module; restore the config of "
        "these weights",
        Where(kWeight), Printable(group->name));
  }
  const Tile tile = group->scheme.tile;
  if (rows_ % tile.rows != 0) {
    return DataLoss("{} has {} rows, which the group `{}` cannot take {} at a time; correct it",
                    Where(kPacked), rows_, Printable(group->name), tile.rows);
  }

  KIMI_RETURN_IF_ERROR(Get(kPacked, {"U8"}).status());
  KIMI_ASSIGN_OR_RETURN(Matrix matrix, Codes(kPacked, group->scheme.encoding));
  if (group->metadata == ScaleType::kI8) {
    KIMI_RETURN_IF_ERROR(AddCompactMetadata(tile, part, parts, matrix));
  } else if (group->metadata == ScaleType::kE5m9) {
    KIMI_RETURN_IF_ERROR(AddE5m9Metadata(tile, part, parts, matrix));
  } else {
    KIMI_RETURN_IF_ERROR(AddLegacyMetadata(tile, matrix));
  }
  return matrix;
}

std::string StoredModule::Name(std::string_view suffix) const {
  return fmt::format("{}.{}", name_, suffix);
}

// Fails unless the tensor exists and has one of `types`.
Result<const Tensor*> StoredModule::Get(std::string_view suffix,
                                        std::initializer_list<std::string_view> types) const {
  const Tensor* tensor = Find(suffix);
  if (tensor == nullptr) return table_.Missing(Name(suffix));
  if (std::find(types.begin(), types.end(), tensor->type->name) != types.end()) return tensor;
  return DataLoss("{} has type {}, but its format calls for {}; check that it fits the config",
                  Where(suffix), tensor->type->name, fmt::join(std::span(types), " or "));
}

// kWeight if there is none.
Result<std::string_view> StoredModule::FindPayload() const {
  const bool plain = Find(kWeight) != nullptr;
  const bool packed = Find(kPacked) != nullptr;
  if (plain && packed) {
    return DataLoss("{} stands beside a `weight`; check that all files are of one model",
                    Where(kPacked));
  }
  if (!plain && !packed && Find("qweight") != nullptr) {
    return Unsupported("{} is of AWQ or GPTQ, which libkimi does not read", Where("qweight"));
  }
  return packed ? kPacked : kWeight;
}

// Unset for a `weight` of any type that is not codes. The payload must exist.
Result<std::optional<Encoding>> StoredModule::Identify(std::string_view payload) const {
  using Identity = std::optional<Encoding>;
  const std::string_view type = Find(payload)->type->name;
  if (type == "U8") {
    KIMI_ASSIGN_OR_RETURN(const Tensor* scales, Get(kScale, {"F8_E4M3", "U8", "F8_E8M0"}));
    return Identity(scales->type->name == "F8_E4M3" ? Encoding::kNvfp4 : Encoding::kMxfp4);
  }
  if (payload == kPacked) {
    if (type == "I32") return Identity(Encoding::kInt4);
    return Unsupported("{} has type {}, but libkimi reads packed weights only in I32 and U8",
                       Where(payload), type);
  }
  if (type == "I32" || type == "U32") {
    if (Find("scales") == nullptr) return Identity(Encoding::kW4A8);
    return Unsupported("{} is of MLX's format, which libkimi does not read", Where("scales"));
  }
  return type == "F8_E4M3" ? Identity(Encoding::kFp8) : Identity();
}

// The payload must exist.
Result<Matrix> StoredModule::Codes(std::string_view payload, Encoding encoding) const {
  const EncodingInfo& info = InfoOf(encoding);
  const Tensor& tensor = *Find(payload);
  const Index word_bytes = tensor.type->block_bytes;
  const Index word_cols = word_bytes * info.block_cols / info.block_bytes;
  if (CubicBits(encoding) == 0 && cols_ % word_cols != 0) {
    return Unsupported("{} has rows of {} values, but {} needs whole words of {}", Where(payload),
                       cols_, info.name, word_cols);
  }
  const Matrix matrix = MakeMatrix(encoding, rows_, cols_, tensor.data);
  KIMI_RETURN_IF_ERROR(table_.Take(Name(payload), {rows_, matrix.row_bytes / word_bytes}).status());
  return matrix;
}

Tile StoredModule::Resolve(Tile tile) const {
  return {tile.rows == Tile::kAll ? rows_ : tile.rows, tile.cols == Tile::kAll ? cols_ : tile.cols};
}

Shape StoredModule::GridShape(Tile tile) const {
  return {CeilDiv(rows_, tile.rows), CeilDiv(cols_, tile.cols)};
}

// The declared tile that the scales fit, since their shape alone cannot give it when edge tiles are
// short. If none fits, any will do to report the mismatch.
Result<Tile> StoredModule::ChooseTile(std::string_view suffix, Encoding encoding,
                                      const std::set<Scheme>& schemes) const {
  const Tensor* scales = Find(suffix);
  const auto extent = [&](Tile tile) {
    return Tile{std::min(tile.rows, rows_), std::min(tile.cols, cols_)};
  };
  Tile any;
  std::optional<Tile> fitting;
  for (const Scheme& scheme : schemes) {
    if (scheme.encoding != encoding) continue;
    any = Resolve(scheme.tile);
    if (scales == nullptr || !Spells(scales->shape, GridShape(any))) continue;
    if (encoding != Encoding::kFp8 && cols_ % any.cols != 0) continue;
    if (fitting && extent(*fitting) != extent(any)) {
      return Unsupported("{} fits more than one size of block that the config declares",
                         Where(suffix));
    }
    fitting = any;
  }
  return fitting.value_or(any);
}

// A tensor with an element for each tile.
Result<ScaleGrid> StoredModule::Grid(std::string_view suffix,
                                     std::initializer_list<std::string_view> types,
                                     Tile tile) const {
  KIMI_ASSIGN_OR_RETURN(const Tensor* tensor, Get(suffix, types));
  const Shape shape = GridShape(tile);
  if (!Spells(tensor->shape, shape)) return table_.Misshapen(Name(suffix), shape);
  KIMI_RETURN_IF_ERROR(table_.Take(Name(suffix), tensor->shape).status());
  return ScaleGrid{.data = tensor->data,
                   .type = ScaleTypeOf(tensor->type->name),
                   .row_bytes = shape[1] * tensor->type->block_bytes,
                   .tile_rows = tile.rows,
                   .tile_cols = tile.cols};
}

Result<float> StoredModule::Factor(std::string_view suffix, int part, int parts) const {
  KIMI_ASSIGN_OR_RETURN(const std::vector<float> values, table_.TakeFactors(Name(suffix), parts));
  return values[part];
}

// compressed-tensors, which is known by its name for the payload, stores the reciprocal.
Result<float> StoredModule::Nvfp4Factor(std::string_view payload) const {
  if (payload == kWeight) return Factor("weight_scale_2");
  constexpr std::string_view kDivisor = "weight_global_scale";
  KIMI_ASSIGN_OR_RETURN(const float divisor, Factor(kDivisor));
  if (divisor != 0 && std::isfinite(1 / divisor)) return 1 / divisor;
  return DataLoss("{} holds {}, by which weights cannot be divided; download the file again",
                  Where(kDivisor), divisor);
}

Status StoredModule::AddLegacyMetadata(Tile tile, Matrix& matrix) const {
  KIMI_ASSIGN_OR_RETURN(matrix.scales, Grid(kScale, {"F32"}, tile));
  KIMI_ASSIGN_OR_RETURN(const ScaleGrid a, Grid("weight_a", {"F16"}, tile));
  KIMI_ASSIGN_OR_RETURN(const ScaleGrid b, Grid("weight_b", {"F16"}, tile));
  matrix.curves = {.a = a.data, .b = b.data, .row_bytes = a.row_bytes};
  return {};
}

Status StoredModule::AddCompactMetadata(Tile tile, int part, int parts, Matrix& matrix) const {
  KIMI_ASSIGN_OR_RETURN(matrix.scales, Grid(kScale, {"I8"}, tile));
  KIMI_ASSIGN_OR_RETURN(const ScaleGrid nibbles, Grid("weight_ab", {"U8"}, tile));
  matrix.curves = {.a = nibbles.data, .row_bytes = nibbles.row_bytes};
  KIMI_ASSIGN_OR_RETURN(matrix.factor, Factor("weight_scale_global", part, parts));
  KIMI_ASSIGN_OR_RETURN(matrix.curves.a_step, Factor("weight_a_global", part, parts));
  KIMI_ASSIGN_OR_RETURN(matrix.curves.b_step, Factor("weight_b_global", part, parts));
  return {};
}

Status StoredModule::AddE5m9Metadata(Tile tile, int part, int parts, Matrix& matrix) const {
  constexpr Index kCurves = 4;
  const auto curves = [&](std::string_view suffix) -> Result<const std::uint8_t*> {
    KIMI_RETURN_IF_ERROR(Get(suffix, {"F16"}).status());
    KIMI_ASSIGN_OR_RETURN(const Matrix all, table_.TakeMatrix(Name(suffix), {parts, kCurves}));
    return all.Row(part);
  };
  KIMI_ASSIGN_OR_RETURN(matrix.scales, Grid("weight_metadata", {"U16"}, tile));
  KIMI_ASSIGN_OR_RETURN(matrix.curves.a, curves("weight_curve_a"));
  KIMI_ASSIGN_OR_RETURN(matrix.curves.b, curves("weight_curve_b"));
  return {};
}

}  // namespace kimi
