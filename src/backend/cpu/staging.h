#pragma once

#include <array>
#include <bitset>

#include "backend/cpu/team.h"

namespace kimi::cpu {

class FormSet {
 public:
  FormSet() = default;
  explicit FormSet(Form form) { Add(form); }

  void Add(Form form) { bits_.set(static_cast<std::size_t>(form)); }
  void Add(FormSet forms) { bits_ |= forms.bits_; }
  void Remove(FormSet forms) { bits_ &= ~forms.bits_; }
  bool Has(Form form) const { return bits_[static_cast<std::size_t>(form)]; }
  bool empty() const { return bits_.none(); }

 private:
  std::bitset<kForms> bits_;
};

// The input of the products at hand, in the forms that their weights need.
//
// Most inputs come out of a norm and go to several products. So a norm rounds each row while it is
// in cache, to the forms that norms' outputs have been wanted in, and the products then find them
// ready.
class Staging {
 public:
  explicit Staging(Team& team) : team_(team) {}

  Status Reserve(Index max_rows, Index max_cols);

  void Norm(const RmsNormArgs& args);

  // Makes `x` the input, and rounds it to each of `forms` that is not ready.
  void Stage(const float* x, Index rows, Index cols, FormSet forms);

  // Valid until the next call of the two above.
  Inputs In(Form form) const;

  // Must be called before anything but a product of the input may change it.
  void Forget() { normed_ = false; }

 private:
  void StageRow(Index row, FormSet forms) const;

  Team& team_;
  std::array<Buffer, kForms> buffers_;  // None for Form::kFloat, which is `x_` itself.
  Index max_cols_ = 0;
  const float* x_ = nullptr;
  Index rows_ = 0;
  Index cols_ = 0;
  bool normed_ = false;
  FormSet ready_;
  std::array<FormSet, 2> wanted_;  // After norms of few rows, and of kManyInputs or more.
};

}  // namespace kimi::cpu
