// The keys with which a GGUF describes its model.
#pragma once

#include <array>
#include <string_view>

#include "checkpoint/description.h"
#include "checkpoint/gguf_file.h"
#include "kimi/result.h"

namespace kimi {

// Values of `expert_gating_func`.
inline constexpr Index kGgufSoftmaxGating = 1;
inline constexpr Index kGgufSigmoidGating = 2;

// Each names a token that ends generation.
inline constexpr std::array<std::string_view, 3> kGgufStopKeys = {
    "tokenizer.ggml.eos_token_id", "tokenizer.ggml.eot_token_id", "tokenizer.ggml.eom_token_id"};

// `file` is whole, or the first part.
Result<Description> DescribeGguf(const GgufFile& file);

}  // namespace kimi
