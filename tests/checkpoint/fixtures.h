// Tests alter `model`, and Open() writes and opens it.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "checkpoint/checkpoint.h"
#include "checkpoint/compare.h"
#include "support/files.h"
#include "support/status.h"
#include "support/tiny_model.h"

namespace kimi::test {

using enum ErrorCode;

class SafetensorsFixture : public testing::Test {
 protected:
  Result<Checkpoint> Open(std::size_t shards = 1) {
    model.Write(dir.path(), shards);
    return OpenCheckpoint(dir.path());
  }

  // The same with changes to the config, which do not last.
  Result<Checkpoint> OpenWith(JsonMembers changes) {
    changes.insert(model.config.begin(), model.config.end());
    SafetensorsModel{changes, model.tensors}.Write(dir.path());
    return OpenCheckpoint(dir.path());
  }

  TempDir dir;
  SafetensorsModel model = TinyK2();
};

class GgufFixture : public testing::Test {
 protected:
  Result<Checkpoint> Open() { return OpenBytes(model.Bytes()); }

  // The same with one more key, or another value for it, which does not last.
  Result<Checkpoint> OpenWith(const std::string& key, const std::string& value) {
    GgufModel changed = model;
    changed.keys[key] = value;
    return OpenBytes(changed.Bytes());
  }

  Result<Checkpoint> OpenBytes(std::string_view bytes) {
    WriteFile(dir / "model.gguf", bytes);
    return OpenCheckpoint(dir / "model.gguf");
  }

  TempDir dir;
  GgufModel model = TinyK2Gguf();
};

}  // namespace kimi::test
