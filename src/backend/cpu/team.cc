#include "backend/cpu/team.h"

#include <algorithm>

#include "base/errors.h"

namespace kimi::cpu {

Status Team::Reserve(const Needs& needs) {
  const Index tile = BytesOf<float>(needs.rows * kTileCols);
  const Index kernel = RoundUp(std::max(needs.kernel_bytes, kProductScratchBytes), 64);
  const Index each = RoundUp(2 * tile + kernel + needs.driver_bytes, 4096);
  KIMI_ASSIGN_OR_RETURN(scratch_memory_,
                        AllocateHost(each * pool_->size(), "the threads' scratch"));
  for (Index thread = 0; thread < pool_->size(); ++thread) {
    char* start = scratch_memory_.as<char>() + thread * each;
    scratch_.push_back({reinterpret_cast<float*>(start), reinterpret_cast<float*>(start + tile),
                        start + 2 * tile, start + 2 * tile + kernel});
  }
  const Index staged = needs.rows * StagedRowBytes(needs.cols);
  KIMI_ASSIGN_OR_RETURN(bf16_inputs_, AllocateHost(staged, "rounded activations"));
  KIMI_ASSIGN_OR_RETURN(int8_inputs_, AllocateHost(staged, "rounded activations"));
  return {};
}

void Team::ForEach(Index count, absl::FunctionRef<void(Index, const Scratch&)> body) {
  pool_->Run(count, [&](Index task, Index thread) { body(task, scratch_[thread]); });
}

void Team::ForEachRange(Index count, Index step,
                        absl::FunctionRef<void(Index, Index, const Scratch&)> body) {
  // Long ranges keep memory streams sequential, and short ones let threads finish together. So each
  // round of one range a thread takes half of what is left, down to single steps.
  const Index steps = CeilDiv(count, step);
  const Index threads = pool_->size();
  const auto round_length = [&](Index done) { return CeilDiv(steps - done, 2 * threads); };
  Index tasks = 0;
  for (Index done = 0; done < steps; done += threads * round_length(done)) {
    tasks += std::min(threads, steps - done);
  }
  ForEach(tasks, [&](Index task, const Scratch& scratch) {
    Index done = 0;
    for (; task >= threads; task -= threads) done += threads * round_length(done);
    const Index begin = (done + task * round_length(done)) * step;
    body(begin, std::min(begin + round_length(done) * step, count), scratch);
  });
}

StagedInputs Team::StageInputs(const float* x, Index rows, Index cols, FormSet forms) {
  const Index row_bytes = StagedRowBytes(cols);
  for (const auto& [form, buffer] :
       {std::pair(Form::kBf16, &bf16_inputs_), std::pair(Form::kInt8, &int8_inputs_)}) {
    if (!forms.Has(form)) continue;
    ForEach(rows, [&, form = form, staged = buffer->as<char>()](Index row, const Scratch&) {
      kernels_.stage(form, x + row * cols, 0, cols, cols, staged + row * row_bytes);
    });
  }
  return {{{{Form::kFloat, x, BytesOf<float>(cols), rows},
            {Form::kBf16, bf16_inputs_.as<void>(), row_bytes, rows},
            {Form::kInt8, int8_inputs_.as<void>(), row_bytes, rows}}}};
}

void Team::MultiplyRows(const Matrix& weights, Index begin, Index end, const Inputs& inputs,
                        float* out, Index out_stride, bool accumulate,
                        const Scratch& scratch) const {
  for (Index first = begin; first < end; first += kTileCols) {
    const Index count = std::min(kTileCols, end - first);
    kernels_.multiply({weights, first, count, inputs, scratch.tile, scratch.kernel});
    for (Index i = 0; i < inputs.count; ++i) {
      const float* from = scratch.tile + i * kTileCols;
      float* to = out + i * out_stride + first;
      if (accumulate) {
        kernels_.add_scaled(to, 1, from, count);
      } else {
        std::copy_n(from, count, to);
      }
    }
  }
}

void Team::Multiply(const LinearArgs& args, Form form) {
  const Matrix& weights = args.weight;
  FormSet forms;
  forms.Add(form);
  const Inputs inputs = StageInputs(args.x, args.rows, weights.cols, forms).In(form);
  ForEachRange(weights.rows, kTileCols, [&](Index begin, Index end, const Scratch& scratch) {
    MultiplyRows(weights, begin, end, inputs, args.out, weights.rows, args.accumulate, scratch);
  });
}

}  // namespace kimi::cpu
