// The format of a saved session, which docs/sessions.md defines.
#pragma once

#include <span>
#include <vector>

#include "base/bytes.h"
#include "base/checksum.h"
#include "engine/engine.h"
#include "engine/media/saved_grids.h"

namespace kimi {

// Where a sequence's state lies in the backend's memory. Nothing else may write there meanwhile.
struct SequenceMemory {
  Snapshot* snapshot = nullptr;  // Null if it has no tokens.
  std::span<const PageId> pages;
};

// `attachment` is stored as it is.
Status WriteSession(Engine& engine, std::span<const TokenId> tokens, const GridSet& grids,
                    const SequenceMemory& memory, std::span<const std::byte> attachment,
                    ByteSink& sink);

// Saved data that is whole, and that fits an engine. Both must outlive the object.
class SavedSession {
 public:
  // Reads all of the data to check it.
  static Result<SavedSession> Open(Engine& engine, const ByteSource& source);

  bool empty() const { return tokens_.empty(); }

  // Adds the grids that they name to `grids`, even if it fails.
  Result<std::vector<TokenId>> Tokens(GridSet& grids) const;

  std::span<const std::byte> attachment() const { return attachment_; }

  // Reads and checks it again, and fills `memory`. After a failure that may hold anything.
  Status Load(const SequenceMemory& memory) const;

 private:
  SavedSession(Engine& engine, const ByteSource& source) : engine_(&engine), source_(&source) {}

  Engine* engine_;
  const ByteSource* source_;
  std::vector<std::byte> header_;
  std::vector<TokenId> tokens_;
  std::vector<std::byte> attachment_;
  SavedGrids grids_;
  bool has_our_draft_ = false;
  Checksum::Digest digest_{};
};

}  // namespace kimi
