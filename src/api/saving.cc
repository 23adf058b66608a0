// Session::Save() and Session::Restore(). A sampler travels as the saved session's attachment.
#include "api/internal.h"
#include "base/file.h"

namespace kimi {
namespace {

Status SaveTo(ByteSink& sink, Sequence& sequence, const Sampler* sampler) {
  if (sampler == nullptr) return sequence.Save({}, sink);
  KIMI_ASSIGN_OR_RETURN(const auto entered, Enter(Internal::ImplOf(*sampler).get()));
  return sequence.Save(entered->sampler.Save(), sink);
}

Status RestoreFrom(const ByteSource& source, Sequence& sequence, Sampler* sampler) {
  KIMI_ASSIGN_OR_RETURN(const SavedSession saved,
                        SavedSession::Open(sequence.scheduler().engine(), source));
  if (sampler == nullptr) return sequence.Restore(saved);

  KIMI_ASSIGN_OR_RETURN(const auto entered, Enter(Internal::ImplOf(*sampler).get()));
  if (saved.attachment().empty()) {
    return FailedPrecondition("{}: no sampler was saved with the session; restore it without one",
                              source.name());
  }
  KIMI_ASSIGN_OR_RETURN(TokenSampler restored, TokenSampler::Restore(saved.attachment()));
  KIMI_RETURN_IF_ERROR(sequence.Restore(saved));
  entered->sampler = std::move(restored);
  return {};
}

}  // namespace

Status Session::Save(const std::filesystem::path& path, const Sampler* sampler) {
  return Exclusively(impl_.get(), [&](Impl& self) {
    AtomicFile file;
    KIMI_RETURN_IF_ERROR(file.Open(path));
    KIMI_RETURN_IF_ERROR(SaveTo(file, self.sequence, sampler));
    return file.Commit();
  });
}

Result<std::vector<std::byte>> Session::SaveToMemory(const Sampler* sampler) {
  return Exclusively(impl_.get(), [&](Impl& self) -> Result<std::vector<std::byte>> {
    MemorySink sink;
    KIMI_RETURN_IF_ERROR(SaveTo(sink, self.sequence, sampler));
    return std::move(sink.bytes);
  });
}

Status Session::Restore(const std::filesystem::path& path, Sampler* sampler) {
  return Exclusively(impl_.get(), [&](Impl& self) {
    KIMI_ASSIGN_OR_RETURN(const InputFile file, InputFile::Open(path));
    return RestoreFrom(file, self.sequence, sampler);
  });
}

Status Session::RestoreFromMemory(std::span<const std::byte> saved, Sampler* sampler) {
  return Exclusively(impl_.get(), [&](Impl& self) {
    return RestoreFrom(MemorySource(saved), self.sequence, sampler);
  });
}

}  // namespace kimi
