#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "backend/cpu/kernels.h"
#include "base/thread_pool.h"
#include "tools/quantize/conversion.h"
#include "tools/quantize/source_files.h"

namespace kimi::tools {

// Some rows of a conversion's result.
struct Piece {
  std::string_view name;  // For messages.
  const Conversion* conversion;
  Index first_row;
  Index rows;
};

// One thread's means of converting. Whatever it returns is valid until it is called again.
class Converter {
 public:
  Converter(const SourceFiles& files, InstructionSet set, const cpu::Kernels& kernels)
      : files_(files), set_(set), kernels_(kernels) {}

  // The piece's rows of each array, end to end. Codes that the encoding can hold are not refitted.
  // Fails with kNonFinite for a weight that is not finite, or would not be.
  Result<std::span<const std::uint8_t>> Convert(const Piece& piece);

  // Sums over the piece, weighted by importance: of the squares of what converting changes, and of
  // the squares of the weights. Not for Cubic.
  struct Loss {
    double error = 0;
    double energy = 0;
  };
  Result<Loss> Measure(const Piece& piece);

 private:
  Result<Matrix> Load(const Piece& piece);
  Result<std::span<const std::uint8_t>> Encode(const Piece& piece, const Matrix& loaded);
  void DecodeRows(const Matrix& matrix, float* out) const;

  const SourceFiles& files_;
  InstructionSet set_;
  const cpu::Kernels& kernels_;
  std::vector<std::uint8_t> stored_;
  std::vector<float> transposed_;
  std::vector<float> values_;
  std::vector<std::uint8_t> result_;
};

// Threads with a converter each.
class Converters {
 public:
  // `files` must outlive the result.
  static Result<Converters> Create(const SourceFiles& files, std::size_t threads,
                                   InstructionSet set);

  Index size() const { return pool_->size(); }

  // Calls `body` for each task in [0, tasks), and gives the failure of the first that has one.
  Status Run(Index tasks, absl::FunctionRef<Status(Index task, Converter& converter)> body);

 private:
  std::unique_ptr<ThreadPool> pool_;
  std::vector<Converter> converters_;
};

}  // namespace kimi::tools
