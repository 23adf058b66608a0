// The two rules that accept drawn drafts so that the output has the target's distribution:
// Leviathan et al. (arXiv 2211.17192), and the block rule of Sun et al. (arXiv 2403.10444).
#pragma once

#include <absl/functional/function_ref.h>

#include <span>
#include <vector>

#include "base/numeric.h"
#include "kimi/common.h"
#include "kimi/draft.h"
#include "sampling/random.h"

namespace kimi {

struct DrawnDrafts {
  std::span<const TokenId> tokens;
  std::span<const float> probabilities;  // [tokens, vocab]: what each was drawn from.
};

struct Verdict {
  Index accepted = 0;
  // The weights by which to draw the next token. If there are none, it is sampled as usual.
  std::span<const float> residual;
};

class Verifier {
 public:
  // Gives the target's probabilities after so many drafts; it is asked for 0, 1 and so on. It may
  // give none, to end the block there, for a reason that lies in those drafts alone.
  using Target = absl::FunctionRef<std::span<const float>(Index drafts)>;

  // Needs a fresh number in (0, 1] for each draft. The verdict is valid until the next call.
  Verdict Judge(DraftVerify rule, const DrawnDrafts& drafts, std::span<const double> uniforms,
                Target target);

 private:
  Verdict OneByOne(const DrawnDrafts& drafts, std::span<const double> uniforms, Target target);
  Verdict AsBlock(const DrawnDrafts& drafts, std::span<const double> uniforms, Target target);

  std::vector<float> residual_;
  std::vector<float> candidate_;
};

// Turns finite logits into probabilities at a temperature above 0.
void Softmax(std::span<float> logits, float temperature);

// The index of one of `weights`, which are not all 0.
Index DrawWeighted(std::span<const float> weights, Random& random);

}  // namespace kimi
