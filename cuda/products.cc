#include "cuda/products.h"

#include <algorithm>

#include "backend/cuda_layout.h"
#include "backend/cuda_thresholds.h"
#include "cuda/kernels/routing.h"
#include "cuda/kernels/rows.h"
#include "cuda/tuning.h"

namespace kimi::cuda {
namespace {

using Region = Scratch::Region;

Product Dense(const Matrix& weights, const Activations& x, Index rows, const Activations& out) {
  return {.weights = weights,
          .outputs = static_cast<int>(weights.rows),
          .x = x,
          .rows = static_cast<int>(rows),
          .out = out};
}

// The rows of a tile, so that the fewest tiles are about equally full.
int TileRows(Encoding encoding, Index rows) {
  if (rows <= kFewRows) return static_cast<int>(rows);
  return static_cast<int>(RoundUp(CeilDiv(rows, CeilDiv(rows, MaxTileRows(encoding))), 8));
}

}  // namespace

void Products::RmsNorm(const RmsNormArgs& args) {
  Launch(stream_, NormRows{.x = Activations::Floats(args.x, args.weight.cols),
                           .rows = static_cast<int>(args.rows),
                           .cols = static_cast<int>(args.weight.cols),
                           .norm = Norm::Of(args)});
}

void Products::Linear(const LinearArgs& args, const RmsNormArgs* norm) {
  Multiply(args.weight, Activations::Floats(args.x, args.weight.cols), args.rows,
           Activations::Floats(args.out, args.weight.rows), args.accumulate, norm);
}

Activations Products::Ffn(const FfnArgs& args, const RmsNormArgs* norm, bool accumulate) {
  const auto& [gate, up, down] = args.weights;
  const Index rows = args.rows;
  const Activations hidden =
      scratch_.Rows(Region::kHidden, fast_ ? Element::kBf16 : Element::kF32, rows, gate.rows);
  Activations x = Activations::Floats(args.x, gate.cols);

  const Method method = Choose(Dense(gate, x, rows, hidden));
  if (method != Method::kBlas && method == Choose(Dense(up, x, rows, hidden)) &&
      gate.encoding == up.encoding) {
    Product product = Dense(gate, x, rows, hidden);
    product.up = up;
    product.gated = true;
    product.activation = args.activation;
    Run(product, norm);
  } else {
    if (fast_) {
      x = Rounded(x, rows, 1, gate.cols, norm);
    } else if (norm != nullptr) {
      RmsNorm(*norm);
    }
    const Activations gates = scratch_.Rows(Region::kResults, Element::kF32, 2 * rows, gate.rows);
    const Activations ups = gates.From(rows * gates.row_stride);
    Run(Dense(gate, x, rows, gates), nullptr);
    Run(Dense(up, x, rows, ups), nullptr);
    Launch(stream_, ActivateRows{args.activation, gates, ups, static_cast<int>(rows),
                                 static_cast<int>(gate.rows), hidden});
  }

  Multiply(down, hidden, rows, Activations::Floats(args.out, down.rows), accumulate);
  return hidden;
}

void Products::Route(const RouteArgs& args, const RmsNormArgs* norm, Index first, Index end) {
  const Activations logits =
      scratch_.Rows(Region::kResults, Element::kF32, args.rows, args.spec.experts);
  const SelectExperts select{args, static_cast<float*>(logits.data), logits.row_stride, first, end};
  if (args.rows > kFewRows || !SuitsGemv(args.router)) {
    Unrounded(args.router, args.x, args.rows, logits, norm);
    return Launch(stream_, select);
  }
  const Activations x = Activations::Floats(norm != nullptr ? norm->x : args.x, args.router.cols);
  LaunchRouter(stream_, Dense(args.router, x, args.rows, logits),
               norm != nullptr ? Norm::Of(*norm) : Norm(), select, scratch_.arrivals());
}

void Products::Multiply(const Matrix& weights, const Activations& x, Index rows,
                        const Activations& out, bool accumulate, const RmsNormArgs* norm) {
  Product product = Dense(weights, x, rows, out);
  product.accumulate = accumulate;
  Run(product, norm);
}

void Products::Heads(const HeadMatrices& matrices, Index heads, const Activations& x, Index rows,
                     const Activations& out) {
  Product product = Dense(matrices.stored, x, rows, out);
  product.outputs = static_cast<int>(matrices.head_rows);
  product.heads = static_cast<int>(heads);
  product.first_row = static_cast<int>(matrices.first_row);
  product.head_stride = static_cast<int>(matrices.head_stride);
  if (!matrices.transposed) return Run(product, nullptr);

  if (!fast_ || rows <= kFewRows || !Blas::Accepts(out)) {
    return LaunchTransposedProduct(stream_, product, fast_);
  }
  if (x.element == Element::kF32) product.x = Rounded(x, rows, heads, matrices.inputs());
  RunBlas(product, /*transposed=*/true);
}

void Products::Unrounded(const Matrix& weights, const float* x, Index rows, const Activations& out,
                         const RmsNormArgs* norm) {
  const Activations input = Activations::Floats(x, weights.cols);
  if (norm != nullptr) RmsNorm(*norm);
  if (!fast_ || rows <= kFewRows || !Blas::Accepts(input) || !Blas::Accepts(out)) {
    return LaunchPlainProduct(stream_, Dense(weights, input, rows, out), /*round=*/false);
  }
  blas_.Run({.weights = Expanded(weights, Element::kF32),
             .inputs = weights.cols,
             .outputs = weights.rows,
             .x = input,
             .rows = rows,
             .out = out});
}

Activations Products::Rounded(const Activations& x, Index rows, Index heads, Index cols,
                              const RmsNormArgs* norm) {
  if (x.head_stride == 0) heads = 1;
  Activations rounded =
      scratch_.Rows(Region::kInput, Element::kBf16, rows, heads * AlignedWidth(cols));
  if (heads > 1) rounded.head_stride = AlignedWidth(cols);
  Launch(stream_, NormRows{.x = norm != nullptr ? Activations::Floats(norm->x, cols) : x,
                           .rows = static_cast<int>(rows),
                           .heads = static_cast<int>(heads),
                           .cols = static_cast<int>(cols),
                           .norm = norm != nullptr ? Norm::Of(*norm) : Norm(),
                           .rounded = rounded});
  return rounded;
}

Products::Method Products::Choose(const Product& product) const {
  if (!fast_) return Method::kPlain;
  const Matrix& weights = product.weights;
  const bool is_bf16 = weights.encoding == Encoding::kBf16;
  if (product.rows == 1 && product.heads == 1 && product.first_row == 0 && is_bf16 &&
      SuitsGemv(weights))
    return Method::kGemv;
  const bool suits = SuitsTensorCores(weights);
  const bool worth_it = is_bf16 || !suits || product.rows >= stream_.tuning().products.expand_rows;
  if (product.rows > kFewRows && worth_it && Blas::Accepts(product.out)) return Method::kBlas;
  return suits ? Method::kTensorCores : Method::kPlain;
}

void Products::Run(Product product, const RmsNormArgs* norm) {
  const Method method = Choose(product);
  if (method == Method::kGemv) {
    if (norm != nullptr) product.x = Activations::Floats(norm->x, product.cols());
    return LaunchGemv(stream_, product, norm != nullptr ? Norm::Of(*norm) : Norm(),
                      scratch_.arrivals());
  }
  if (method == Method::kPlain) {
    if (norm != nullptr) RmsNorm(*norm);
    return LaunchPlainProduct(stream_, product, fast_);
  }

  Norm fused;
  if (product.x.element == Element::kF32) {
    if (!TakesFloats(product.rows, product.cols())) {
      product.x = Rounded(product.x, product.rows, product.heads, product.cols(), norm);
    } else if (norm != nullptr) {
      fused = Norm::Of(*norm);
      product.x = Activations::Floats(norm->x, product.cols());
    }
  }
  if (method == Method::kBlas) return RunBlas(product, /*transposed=*/false);
  product.tile_rows = TileRows(product.weights.encoding, product.rows);
  LaunchTensorProduct(stream_, product, fused, scratch_.arrivals());
}

void Products::RunBlas(const Product& product, bool transposed) {
  // One tall matrix is expanded a part at a time, each a multiple of 16 bytes of the output.
  Index part = product.outputs;
  if (product.weights.encoding != Encoding::kBf16 && product.heads == 1 && !transposed) {
    part = std::max<Index>(
        scratch_.Capacity(Region::kExpanded, Element::kBf16, product.cols()) / 8 * 8, 8);
  }
  for (Index first = 0; first < product.outputs; first += part) {
    const Index count = std::min(part, product.outputs - first);
    const Index spanned = Index{product.heads - 1} * product.head_stride + count;
    Activations weights =
        Expanded(product.weights.Rows(product.first_row + first, spanned), Element::kBf16);
    weights.head_stride = product.head_stride * weights.row_stride;
    blas_.Run({.weights = weights,
               .transposed = transposed,
               .inputs = transposed ? count : product.cols(),
               .outputs = transposed ? product.cols() : count,
               .heads = product.heads,
               .x = product.x,
               .rows = product.rows,
               .out = product.out.From(first),
               .accumulate = product.accumulate});
  }
}

Activations Products::Expanded(const Matrix& weights, Element element) {
  if (weights.encoding == (element == Element::kF32 ? Encoding::kF32 : Encoding::kBf16)) {
    return {const_cast<std::uint8_t*>(weights.data), element, weights.row_bytes / SizeOf(element)};
  }
  const Activations out = scratch_.Rows(Region::kExpanded, element, weights.rows, weights.cols);
  Launch(stream_, DecodeRows{weights, nullptr, static_cast<int>(weights.rows), out});
  return out;
}

}  // namespace kimi::cuda
