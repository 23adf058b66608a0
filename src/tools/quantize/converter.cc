#include "tools/quantize/converter.h"

#include <algorithm>

#include "base/bounds.h"
#include "base/errors.h"
#include "base/host.h"
#include "encoding/finite.h"
#include "encoding/fitting/fitting.h"
#include "encoding/transcode.h"
#include "tools/weight_groups.h"

namespace kimi::tools {
namespace {

constexpr Index kValuesAtOnce = Index{1} << 16;  // So many floats stay in a core's own cache.

template <typename T>
std::span<T> Room(std::vector<T>& buffer, Index count) {
  if (std::ssize(buffer) < count) buffer.resize(count);
  return std::span(buffer).first(count);
}

template <typename T>
bool AllFinite(Encoding encoding, std::span<T> stored) {
  return CountNonFinite(FloatFieldsOf(encoding), std::as_bytes(stored)) == 0;
}

Status NotFinite(const Piece& piece) {
  return NonFinite("{}: a weight is NaN or infinite; `kimi verify` tells if the files are damaged",
                   piece.name);
}

Status OutOfRange(const Piece& piece) {
  return NonFinite("{}: a weight is beyond what {} can hold; give the tensor BF16", piece.name,
                   NameOf(piece.conversion->encoding));
}

}  // namespace

void Converter::DecodeRows(const Matrix& matrix, float* out) const {
  for (Index row = 0; row < matrix.rows; ++row) {
    kernels_.decode(matrix, row, 0, matrix.cols, out + row * matrix.cols);
  }
}

// The rows of the result, still in the source's encoding or as floats.
Result<Matrix> Converter::Load(const Piece& piece) {
  const Matrix& source = piece.conversion->source;
  if (!piece.conversion->transposed) {
    return files_.Read(source.Rows(piece.first_row, piece.rows), stored_);
  }
  KIMI_ASSIGN_OR_RETURN(const Matrix whole, files_.Read(source, stored_));
  const std::span row = Room(values_, whole.cols);
  const std::span turned = Room(transposed_, piece.rows * whole.rows);
  for (Index r = 0; r < whole.rows; ++r) {
    DecodeRows(whole.Rows(r, 1), row.data());
    for (Index c = 0; c < piece.rows; ++c) turned[c * whole.rows + r] = row[piece.first_row + c];
  }
  return MakeMatrix(Encoding::kF32, piece.rows, whole.rows, turned.data());
}

Result<std::span<const std::uint8_t>> Converter::Encode(const Piece& piece, const Matrix& loaded) {
  const Conversion& conversion = *piece.conversion;
  const Index cols = loaded.cols;
  const std::span<std::uint8_t> result = Room(result_, piece.rows * conversion.row_bytes());
  if (BlockEncodingOf(loaded) == conversion.encoding) {
    Transcode(loaded, result.data());
    if (AllFinite(conversion.encoding, result)) return std::span<const std::uint8_t>(result);
    // Otherwise a scale may only have been too large, which fitting tells.
    if (loaded.encoding == conversion.encoding) return NotFinite(piece);
  }

  const Index step = std::max<Index>(kValuesAtOnce / cols, 1);
  for (Index row = 0; row < piece.rows; row += step) {
    const Index rows = std::min(step, piece.rows - row);
    const std::span values = Room(values_, rows * cols);
    DecodeRows(loaded.Rows(row, rows), values.data());
    if (!AllFinite(Encoding::kF32, values)) return NotFinite(piece);

    std::array<std::uint8_t*, 4> out{};
    std::uint8_t* array = result.data();
    for (std::size_t i = 0; const Index row_bytes : conversion.ArrayRowBytes()) {
      out[i++] = array + row * row_bytes;
      array += piece.rows * row_bytes;
    }
    const FitInput input{values.data(), rows, cols, conversion.importance};
    if (const int bits = CubicBits(conversion.encoding); bits > 0) {
      FitCubic(
          set_, input,
          {bits, conversion.cubic_group, out[3], reinterpret_cast<float*>(out[0]),
           reinterpret_cast<std::uint16_t*>(out[1]), reinterpret_cast<std::uint16_t*>(out[2])});
    } else if (!Fit(set_, conversion.encoding, input, out[0])) {
      return OutOfRange(piece);
    }
  }
  return std::span<const std::uint8_t>(result);
}

Result<std::span<const std::uint8_t>> Converter::Convert(const Piece& piece) {
  KIMI_ASSIGN_OR_RETURN(const Matrix loaded, Load(piece));
  return Encode(piece, loaded);
}

Result<Converter::Loss> Converter::Measure(const Piece& piece) {
  KIMI_ASSIGN_OR_RETURN(const Matrix loaded, Load(piece));
  KIMI_ASSIGN_OR_RETURN(const std::span<const std::uint8_t> result, Encode(piece, loaded));
  const Index cols = loaded.cols;
  const Matrix converted = MakeMatrix(piece.conversion->encoding, piece.rows, cols, result.data());
  const float* importance = piece.conversion->importance;
  float* before = Room(values_, 2 * cols).data();
  float* after = before + cols;
  Loss loss;
  for (Index row = 0; row < piece.rows; ++row) {
    DecodeRows(loaded.Rows(row, 1), before);
    DecodeRows(converted.Rows(row, 1), after);
    for (Index col = 0; col < cols; ++col) {
      const double weight = importance == nullptr ? 1 : importance[col];
      const double change = after[col] - before[col];
      loss.error += weight * change * change;
      loss.energy += weight * before[col] * before[col];
    }
  }
  return loss;
}

Result<Converters> Converters::Create(const SourceFiles& files, std::size_t threads,
                                      InstructionSet set) {
  if (threads > kMostThreads) {
    return InvalidArgument("threads is {}, but may be at most {}", threads, kMostThreads);
  }
  if (set == InstructionSet::kAuto) set = cpu::BestInstructionSet();
  KIMI_ASSIGN_OR_RETURN(const cpu::Kernels* kernels, cpu::KernelsFor(set));
  Converters team;
  KIMI_ASSIGN_OR_RETURN(
      team.pool_, ThreadPool::Create(threads > 0 ? static_cast<Index>(threads) : UsableCores()));
  for (Index i = 0; i < team.size(); ++i) team.converters_.emplace_back(files, set, *kernels);
  return team;
}

Status Converters::Run(Index tasks,
                       absl::FunctionRef<Status(Index task, Converter& converter)> body) {
  std::vector<Status> outcomes(tasks);
  pool_->Run(tasks, [&](Index task, Index thread) {
    outcomes[task] = CatchAll([&] { return body(task, converters_[thread]); });
  });
  const auto failure = std::ranges::find_if_not(outcomes, &Status::ok);
  return failure == outcomes.end() ? Status() : *failure;
}

}  // namespace kimi::tools
