#include "kimi/sampler.h"

#include "api/internal.h"

namespace kimi {

Result<SampledToken> SampleNext(Sequence& sequence, Internal::SamplerImpl* sampler,
                                TokenBits allowed) {
  KIMI_ASSIGN_OR_RETURN(const TokenId best, sequence.BestToken());
  return Exclusively(sampler, [&](Internal::SamplerImpl& self) -> Result<SampledToken> {
    if (self.sampler.plain_greedy() && IsAllowed(allowed, best)) {
      return self.sampler.TakeBest(best, sequence.plan().spec().vocab_size);
    }
    KIMI_ASSIGN_OR_RETURN(const auto logits, sequence.Logits());
    return self.sampler.Sample(logits, allowed);
  });
}

Result<Sampler> Sampler::Create(const SamplerOptions& options) {
  return CatchAll([&]() -> Result<Sampler> {
    KIMI_ASSIGN_OR_RETURN(TokenSampler sampler, TokenSampler::Create(options));
    return Sampler(std::make_shared<Impl>(std::move(sampler)));
  });
}

Result<SampledToken> Sampler::Sample(std::span<const float> logits) {
  return Exclusively(impl_.get(), [&](Impl& self) { return self.sampler.Sample(logits); });
}

Result<SampledToken> Sampler::Sample(Session& session) {
  return Exclusively(Internal::ImplOf(session).get(), [&](Internal::SessionImpl& source) {
    return SampleNext(source.sequence, impl_.get());
  });
}

Status Sampler::Observe(std::span<const TokenId> tokens) {
  return Exclusively(impl_.get(), [&](Impl& self) { return self.sampler.Observe(tokens); });
}

Status Sampler::Reset() {
  return Exclusively(impl_.get(), [](Impl& self) {
    self.sampler.Reset();
    return Status();
  });
}

}  // namespace kimi
