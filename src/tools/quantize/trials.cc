#include "tools/quantize/trials.h"

#include <algorithm>
#include <cmath>

#include "base/errors.h"
#include "checkpoint/writing/gguf_header.h"
#include "encoding/transcode.h"

namespace kimi::tools {
namespace {

constexpr Index kSampleValues = Index{1} << 18;
constexpr Index kSamplePieces = 32;
constexpr double kNegligibleError = 1e-12;

// For a sample of zeros, as in a download that has not finished. Each bit quarters the error.
double TypicalError(const Conversion& conversion) {
  if (BlockEncodingOf(conversion.source) == conversion.encoding) return 0;
  const EncodingInfo& info = InfoOf(conversion.encoding);
  return 3 * std::pow(4, -8 * static_cast<double>(info.block_bytes) /
                             static_cast<double>(info.block_cols));
}

// Evenly spaced runs of rows, which are all of a small tensor.
Result<Offer> Try(const OutputTensor& tensor, Encoding type, Converter& converter) {
  const Index count = std::ssize(tensor.matrices);
  const Index rows = tensor.matrices[0].rows();
  const Index run = CeilDiv(kSampleValues / kSamplePieces, tensor.matrices[0].cols());
  const Index stride = std::max(run, count * rows / kSamplePieces);
  // An expert that calibration never reached has no part in the output.
  const auto reached = [](const Conversion& matrix) { return matrix.importance != nullptr; };

  Conversion conversion;
  Converter::Loss with_importance;
  Converter::Loss without;
  for (Index row = 0; row < count * rows; row += stride) {
    conversion = tensor.matrices[row / rows];
    conversion.encoding = type;
    const Piece piece{tensor.name, &conversion, row % rows, std::min(run, rows - row % rows)};
    KIMI_ASSIGN_OR_RETURN(const Converter::Loss loss, converter.Measure(piece));
    Converter::Loss& sum = reached(conversion) ? with_importance : without;
    sum.error += loss.error;
    sum.energy += loss.energy;
  }
  const Converter::Loss& sum = with_importance.energy > 0 ? with_importance : without;
  const double error = sum.energy > 0 ? sum.error / sum.energy : TypicalError(conversion);
  return Offer{RoundUp(count * conversion.bytes(), kGgufAlignment),
               error < kNegligibleError ? 0 : error};
}

Result<Offers> Run(Trial& trial, Converter& converter) {
  Offers offers;
  std::vector<Encoding> possible;
  Status failure;
  for (const Encoding type : trial.types) {
    const Result<Offer> offer = Try(*trial.tensor, type, converter);
    if (offer.ok()) {
      offers.push_back({offer->bytes, offer->error * trial.sensitivity});
      possible.push_back(type);
    } else {
      failure = offer.status();
      if (failure.code() != ErrorCode::kNonFinite) return failure;
    }
  }
  if (offers.empty()) return failure;
  trial.types = std::move(possible);
  return offers;
}

}  // namespace

Result<std::vector<Offers>> RunTrials(std::span<Trial> trials, Converters& converters,
                                      const QuantizeOptions& options) {
  QuantizeProgress progress{.stage = QuantizeProgress::Stage::kMeasuring};
  progress.total_bytes = BytesOf<float>(kSampleValues) * trials.size();
  std::vector<Offers> offers(trials.size());
  const Index batch = 4 * converters.size();
  for (Index first = 0; first < std::ssize(trials); first += batch) {
    progress.done_bytes = BytesOf<float>(kSampleValues) * first;
    if (options.on_progress && !options.on_progress(progress)) {
      return Cancelled("quantising was cancelled");
    }
    const auto run = [&](Index task, Converter& converter) -> Status {
      KIMI_ASSIGN_OR_RETURN(offers[first + task], Run(trials[first + task], converter));
      return {};
    };
    KIMI_RETURN_IF_ERROR(converters.Run(std::min(batch, std::ssize(trials) - first), run));
  }
  return offers;
}

}  // namespace kimi::tools
