// The model's log-probabilities for tokens that it did not choose.
#pragma once

#include <cstddef>
#include <functional>
#include <span>

#include "kimi/sampler.h"
#include "kimi/session.h"

namespace kimi::cli::server {

// Appends `prompt`, which is not empty, to an empty session, and reports each token as if it had
// been sampled, with the `top` likeliest in its place. The first has no log-probability.
void ScorePrompt(Session& session, std::span<const TokenId> prompt, std::size_t vocab_size,
                 std::size_t top, const std::function<void(const SampledToken&)>& report);

}  // namespace kimi::cli::server
