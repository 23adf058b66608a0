#include "model/head.h"

#include "base/status.h"

namespace kimi {

Status Head::Reserve() {
  const Index bytes = BytesOf<float>(kRows * vocab_size_);
  if (cut_) {
    KIMI_ASSIGN_OR_RETURN(own_logits_,
                          backend_.Allocate(bytes / partners_.share().grid.width, "logits"));
  }
  KIMI_ASSIGN_OR_RETURN(logits_, backend_.Allocate(bytes, "logits"));
  return {};
}

void Head::Compute(const Matrix& weights, const float* x, Index rows) {
  if (!cut_) return backend_.Linear({weights, x, rows, Row(0)});
  const Block own{own_logits_.as<float>(), rows, weights.rows};
  backend_.Linear({weights, x, rows, own.data});
  partners_.communicator().Join({own, Row(0)});

  // A copy ends the stretch that a backend may capture, and rank 0 may be about to make one. All
  // ranks must capture alike, so each makes an empty one.
  backend_.Download(Row(0), own.data, 0);
}

}  // namespace kimi
