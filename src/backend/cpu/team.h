#pragma once

#include <absl/functional/function_ref.h>

#include <array>
#include <memory>
#include <vector>

#include "backend/cpu/kernels.h"
#include "base/memory.h"
#include "base/thread_pool.h"

namespace kimi::cpu {

// One thread's private memory.
struct Scratch {
  float* tile;         // [rows, kTileCols]
  float* second_tile;  // The same.
  void* kernel;        // For the kernel being called.
  void* driver;        // For the driver that calls it.
};

// The forms that some weights need their input in.
class FormSet {
 public:
  void Add(Form form) { bits_ |= 1U << static_cast<unsigned>(form); }
  bool Has(Form form) const { return (bits_ >> static_cast<unsigned>(form) & 1U) != 0; }

 private:
  unsigned bits_ = 0;
};

// The same rows of activations in several forms.
struct StagedInputs {
  std::array<Inputs, 3> forms;
  const Inputs& In(Form form) const { return forms[static_cast<std::size_t>(form)]; }
};

// The threads of the CPU backend with their kernels and scratch memory, and the steps that all its
// drivers share. How work is cut among threads never changes a result.
class Team {
 public:
  struct Needs {
    Index rows;          // Of activations in one operation.
    Index cols;          // Of the widest input to StageInputs().
    Index kernel_bytes;  // Of Scratch::kernel, beyond what products need.
    Index driver_bytes;
  };

  Team(std::unique_ptr<ThreadPool> pool, const Kernels& kernels, Precision precision)
      : pool_(std::move(pool)), kernels_(kernels), precision_(precision) {}

  Status Reserve(const Needs& needs);

  const Kernels& kernels() const { return kernels_; }

  Form FormFor(const Matrix& weights) const {
    return precision_ == Precision::kFast ? kernels_.fast_form(weights) : Form::kFloat;
  }

  void ForEach(Index count, absl::FunctionRef<void(Index, const Scratch&)> body);

  // Cuts [0, count) into ranges that start on multiples of `step`.
  void ForEachRange(Index count, Index step,
                    absl::FunctionRef<void(Index begin, Index end, const Scratch&)> body);

  // Rounds `x` to each of `forms`. The result is valid until the next call.
  StagedInputs StageInputs(const float* x, Index rows, Index cols, FormSet forms);

  // Writes rows [begin, end) of weights * inputs to the same columns of `out`, or adds them. Runs
  // on the calling thread.
  void MultiplyRows(const Matrix& weights, Index begin, Index end, const Inputs& inputs, float* out,
                    Index out_stride, bool accumulate, const Scratch& scratch) const;

  // A whole product, on all threads.
  void Multiply(const LinearArgs& args, Form form);

 private:
  std::unique_ptr<ThreadPool> pool_;
  const Kernels& kernels_;
  Precision precision_;
  Buffer scratch_memory_;
  std::vector<Scratch> scratch_;
  Buffer bf16_inputs_;
  Buffer int8_inputs_;
};

}  // namespace kimi::cpu
