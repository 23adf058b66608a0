#include "backend/cpu/staging.h"

#include "base/errors.h"

namespace kimi::cpu {

Status Staging::Reserve(Index max_rows, Index max_cols) {
  max_cols_ = max_cols;
  for (int form = 1; form < kForms; ++form) {
    const Index bytes = max_rows * StagedRowBytes(static_cast<Form>(form), max_cols);
    KIMI_ASSIGN_OR_RETURN(buffers_[form], team_.Allocate(bytes, "rounded activations"));
  }
  return {};
}

void Staging::Norm(const RmsNormArgs& args) {
  x_ = args.out;
  rows_ = args.rows;
  cols_ = args.weight.cols;
  normed_ = true;
  ready_ = cols_ <= max_cols_ ? wanted_[rows_ >= kManyInputs] : FormSet();
  team_.ForEachRow(rows_, cols_, [&](Index row, const Scratch&) {
    team_.kernels().rms_norm(args.weight, args.epsilon, args.x + row * cols_,
                             args.out + row * cols_);
    StageRow(row, ready_);
  });
}

void Staging::Stage(const float* x, Index rows, Index cols, FormSet forms) {
  forms.Remove(FormSet(Form::kFloat));
  normed_ = normed_ && x == x_ && rows == rows_ && cols == cols_;
  if (normed_) {
    wanted_[rows >= kManyInputs].Add(forms);
    forms.Remove(ready_);
    ready_.Add(forms);
  }
  x_ = x;
  rows_ = rows;
  cols_ = cols;
  if (forms.empty()) return;
  team_.ForEachRow(rows, cols, [&](Index row, const Scratch&) { StageRow(row, forms); });
}

Inputs Staging::In(Form form) const {
  if (form == Form::kFloat) return {form, x_, BytesOf<float>(cols_), rows_};
  return {form, buffers_[static_cast<int>(form)].as<void>(), StagedRowBytes(form, cols_), rows_};
}

void Staging::StageRow(Index row, FormSet forms) const {
  for (int i = 1; i < kForms; ++i) {
    const auto form = static_cast<Form>(i);
    if (!forms.Has(form)) continue;
    team_.kernels().stage(form, x_ + row * cols_, cols_,
                          buffers_[i].as<char>() + row * StagedRowBytes(form, cols_));
  }
}

}  // namespace kimi::cpu
