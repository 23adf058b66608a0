#include "engine/saved_session.h"

#include <absl/functional/function_ref.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <string_view>

#include "base/errors.h"
#include "checkpoint/fingerprint.h"

namespace kimi {
namespace {

constexpr std::array<char, 8> kMagic = {'K', 'I', 'M', 'I', 'S', 'E', 'S', 'S'};
constexpr std::uint32_t kVersion = 1;

// Data passes through this much memory at a time. Each time, a GPU's copies wait for a step.
constexpr Index kHostStageBytes = Index{1} << 20;
constexpr Index kGpuStageBytes = Index{64} << 20;

struct Header {
  std::array<char, 8> magic = kMagic;
  std::uint32_t version = kVersion;
  std::int32_t cache_type = 0;
  std::int32_t precision = 0;
  std::int32_t dense_bits = 0;
  Checksum::Digest model{};
  Checksum::Digest rotation{};
  std::uint64_t file_bytes = 0;
  std::uint64_t tokens = 0;
  std::uint64_t attachment_bytes = 0;
};
static_assert(sizeof(Header) == 80 && std::has_unique_object_representations_v<Header>);

constexpr Index kHeaderBytes = sizeof(Header);
constexpr Index kDigestBytes = sizeof(Checksum::Digest);

template <typename T>
std::span<std::byte> BytesIn(T& value) {
  return std::as_writable_bytes(std::span(&value, 1));
}

Result<Header> HeaderFor(Engine& engine, Index tokens, Index attachment_bytes) {
  KIMI_ASSIGN_OR_RETURN(const Checksum::Digest model, engine.fingerprint());
  const Plan& plan = engine.plan();
  Index bytes = kHeaderBytes + BytesOf<TokenId>(tokens) + attachment_bytes + kDigestBytes;
  if (tokens > 0)
    bytes += BytesOf<float>(plan.spec().vocab_size) + Decoder::StateBytes(plan.spec());
  bytes += tokens * (engine.cache().page_bytes() / kPageTokens);
  return Header{.cache_type = static_cast<std::int32_t>(plan.cache_type),
                .precision = static_cast<std::int32_t>(plan.precision),
                .dense_bits = static_cast<std::int32_t>(plan.dense_bits()),
                .model = model,
                .rotation = Fingerprint(plan.spec().mla.rope),
                .file_bytes = static_cast<std::uint64_t>(bytes),
                .tokens = static_cast<std::uint64_t>(tokens),
                .attachment_bytes = static_cast<std::uint64_t>(attachment_bytes)};
}

// Calls `move` with the backend's memory in the order of the file, and a stage that is as long.
Status ForEachStage(Engine& engine, Index tokens, const SequenceMemory& memory,
                    absl::FunctionRef<Status(std::span<const Extent>, std::span<std::byte>)> move) {
  if (tokens == 0) return {};
  const Index capacity = engine.in_host_memory() ? kHostStageBytes : kGpuStageBytes;
  KIMI_ASSIGN_OR_RETURN(const Buffer stage, AllocateHost(capacity, "a saved session"));
  std::vector<Extent> extents;
  Index staged = 0;
  const auto flush = [&] {
    Status status = move(extents, std::span(stage.as<std::byte>(), staged));
    extents.clear();
    staged = 0;
    return status;
  };
  const auto add = [&](void* data, Index bytes) {
    for (auto* next = static_cast<std::byte*>(data); bytes > 0;) {
      if (staged == capacity) KIMI_RETURN_IF_ERROR(flush());
      const Index part = std::min(bytes, capacity - staged);
      if (extents.empty() || extents.back().data + extents.back().bytes != next) {
        extents.push_back({next, 0});
      }
      extents.back().bytes += part;
      staged += part;
      next += part;
      bytes -= part;
    }
    return Status();
  };

  const ModelSpec& spec = engine.plan().spec();
  KIMI_RETURN_IF_ERROR(add(memory.snapshot->logits, BytesOf<float>(spec.vocab_size)));
  KIMI_RETURN_IF_ERROR(add(memory.snapshot->state, Decoder::StateBytes(spec)));
  for (const CacheLayer& layer : engine.cache().layers()) {
    for (Index first = 0; first < tokens; first += kPageTokens) {
      KIMI_RETURN_IF_ERROR(add(layer.Row(memory.pages[first / kPageTokens] * kPageTokens),
                               std::min(kPageTokens, tokens - first) * layer.row_bytes()));
    }
  }
  return flush();
}

Status Damaged(const ByteSource& source, std::string_view how) {
  return DataLoss("{}: the saved session is damaged: {}; evaluate its tokens again", source.name(),
                  how);
}

Result<Checksum::Digest> Verify(const ByteSource& source) {
  const Index end = source.size() - kDigestBytes;
  std::vector<std::byte> stage(std::min(end, kHostStageBytes));
  Checksum checksum;
  for (Index at = 0; at < end; at += std::ssize(stage)) {
    const std::span piece = std::span(stage).first(std::min(std::ssize(stage), end - at));
    KIMI_RETURN_IF_ERROR(source.Read(at, piece));
    checksum.Add(piece);
  }
  Checksum::Digest digest;
  KIMI_RETURN_IF_ERROR(source.Read(end, BytesIn(digest)));
  if (digest != checksum.Finish()) return Damaged(source, "its checksum is wrong");
  return digest;
}

Result<Header> ReadHeader(const ByteSource& source) {
  Header header{.magic = {}};
  const Index size = source.size();
  KIMI_RETURN_IF_ERROR(source.Read(0, BytesIn(header).first(std::min(size, kHeaderBytes))));
  if (header.magic != kMagic) return DataLoss("{}: this is not a saved session", source.name());
  if (size < kHeaderBytes + kDigestBytes) return Damaged(source, "it ends within its header");
  if (header.version != kVersion) {
    KIMI_RETURN_IF_ERROR(Verify(source).status());  // Every version ends in the checksum.
    return Unsupported(
        "{}: the saved session has format version {}, but this libkimi reads only {}; use a newer "
        "one",
        source.name(), header.version, kVersion);
  }
  if (header.file_bytes != static_cast<std::uint64_t>(size)) {
    return Damaged(source,
                   fmt::format("it has {} bytes, but should have {}", size, header.file_bytes));
  }
  return header;
}

std::string NameOf(std::int32_t value, std::initializer_list<std::string_view> names) {
  const bool known = value >= 1 && value <= std::ssize(names);
  return known ? std::string(names.begin()[value - 1]) : std::to_string(value);
}

Status CheckBinding(const ByteSource& source, const Header& saved, const Header& ours) {
  if (saved.model != ours.model) {
    return FailedPrecondition(
        "{}: the session was saved from another model, or another quantisation of it; open the one "
        "that it is from, or evaluate its tokens again",
        source.name());
  }
  if (saved.rotation != ours.rotation) {
    return FailedPrecondition(
        "{}: the session was saved with other YaRN or rotary settings; open the model with those",
        source.name());
  }
  const auto check = [&](std::string_view setting, std::int32_t Header::*field,
                         std::initializer_list<std::string_view> names) {
    if (saved.*field == ours.*field) return Status();
    return FailedPrecondition(
        "{0}: the session was saved with {1} {2}, but the model has {3}; open it with {2}",
        source.name(), setting, NameOf(saved.*field, names), NameOf(ours.*field, names));
  };
  KIMI_RETURN_IF_ERROR(check("precision", &Header::precision, {"fast", "exact"}));
  KIMI_RETURN_IF_ERROR(check("kv_cache", &Header::cache_type, {"f32", "bf16", "fp8"}));
  return check("dense_bits", &Header::dense_bits, {});
}

}  // namespace

Status WriteSession(Engine& engine, std::span<const TokenId> tokens, const SequenceMemory& memory,
                    std::span<const std::byte> attachment, ByteSink& sink) {
  KIMI_ASSIGN_OR_RETURN(Header header,
                        HeaderFor(engine, std::ssize(tokens), std::ssize(attachment)));
  KIMI_RETURN_IF_ERROR(sink.Begin(static_cast<Index>(header.file_bytes)));
  Checksum checksum;
  const auto write = [&](std::span<const std::byte> bytes) {
    checksum.Add(bytes);
    return sink.Write(bytes);
  };
  KIMI_RETURN_IF_ERROR(write(BytesIn(header)));
  KIMI_RETURN_IF_ERROR(write(std::as_bytes(tokens)));
  KIMI_RETURN_IF_ERROR(write(attachment));
  const auto move = [&](std::span<const Extent> extents, std::span<std::byte> stage) {
    KIMI_RETURN_IF_ERROR(engine.Download(stage.data(), extents));
    return write(stage);
  };
  KIMI_RETURN_IF_ERROR(ForEachStage(engine, std::ssize(tokens), memory, move));
  Checksum::Digest digest = checksum.Finish();
  return sink.Write(BytesIn(digest));
}

Result<SavedSession> SavedSession::Open(Engine& engine, const ByteSource& source) {
  SavedSession saved(engine, source);
  KIMI_ASSIGN_OR_RETURN(Header header, ReadHeader(source));
  KIMI_ASSIGN_OR_RETURN(saved.digest_, Verify(source));

  const bool plausible = header.attachment_bytes < header.file_bytes &&
                         header.tokens < std::min<std::uint64_t>(header.file_bytes, INT32_MAX);
  if (!plausible) return Damaged(source, "its sizes contradict each other");
  KIMI_ASSIGN_OR_RETURN(const Header ours, HeaderFor(engine, static_cast<Index>(header.tokens),
                                                     static_cast<Index>(header.attachment_bytes)));
  KIMI_RETURN_IF_ERROR(CheckBinding(source, header, ours));
  if (header.file_bytes != ours.file_bytes)
    return Damaged(source, "its sizes contradict each other");

  saved.header_.assign(BytesIn(header).begin(), BytesIn(header).end());
  saved.tokens_.resize(header.tokens);
  saved.attachment_.resize(header.attachment_bytes);
  const std::span tokens = std::as_writable_bytes(std::span(saved.tokens_));
  KIMI_RETURN_IF_ERROR(source.Read(kHeaderBytes, tokens));
  KIMI_RETURN_IF_ERROR(source.Read(kHeaderBytes + std::ssize(tokens), saved.attachment_));
  return saved;
}

Status SavedSession::Load(const SequenceMemory& memory) const {
  Checksum checksum;
  Index at = 0;
  const auto pass = [&](std::span<const std::byte> bytes) {
    checksum.Add(bytes);
    at += std::ssize(bytes);
  };
  pass(header_);
  pass(std::as_bytes(tokens()));
  pass(attachment_);
  const auto move = [&](std::span<const Extent> extents, std::span<std::byte> stage) {
    KIMI_RETURN_IF_ERROR(source_->Read(at, stage));
    pass(stage);
    return engine_->Upload(extents, stage.data());
  };
  KIMI_RETURN_IF_ERROR(ForEachStage(*engine_, std::ssize(tokens_), memory, move));
  if (checksum.Finish() != digest_) return Damaged(*source_, "it changed while it was read");

  Snapshot& snapshot = *memory.snapshot;
  std::vector<float> logits(engine_->plan().spec().vocab_size);
  KIMI_RETURN_IF_ERROR(
      engine_->Download(logits.data(), snapshot.logits, BytesOf<float>(std::ssize(logits))));
  if (!std::ranges::all_of(logits, [](float logit) { return std::isfinite(logit); })) {
    return Damaged(*source_, "its logits are not finite");
  }
  snapshot.tokens = std::ssize(tokens_);
  snapshot.best = static_cast<TokenId>(std::ranges::max_element(logits) - logits.begin());
  return {};
}

}  // namespace kimi
