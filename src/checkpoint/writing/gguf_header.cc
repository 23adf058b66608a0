#include "checkpoint/writing/gguf_header.h"

#include "checkpoint/gguf_types.h"

namespace kimi {
namespace {

template <typename Number>
void Put(std::string& bytes, Number number) {
  bytes.append(reinterpret_cast<const char*>(&number), sizeof number);
}

void Put(std::string& bytes, std::string_view text) {
  Put<std::uint64_t>(bytes, text.size());
  bytes += text;
}

template <typename Stored>
void PutScalar(std::string& bytes, std::string_view key, GgufKeyType type, Stored value) {
  Put(bytes, key);
  Put(bytes, type);
  Put(bytes, value);
}

template <typename Stored, typename List>
void PutList(std::string& bytes, std::string_view key, GgufKeyType type, const List& values) {
  PutScalar(bytes, key, GgufKeyType::kArray, type);
  Put<std::uint64_t>(bytes, values.size());
  for (const Stored value : values) Put(bytes, value);
}

}  // namespace

std::string& GgufKeys::Next() {
  ++count_;
  return bytes_;
}

void GgufKeys::AddU16(std::string_view key, Index value) {
  PutScalar(Next(), key, GgufKeyType::kU16, static_cast<std::uint16_t>(value));
}

void GgufKeys::AddU32(std::string_view key, Index value) {
  PutScalar(Next(), key, GgufKeyType::kU32, static_cast<std::uint32_t>(value));
}

void GgufKeys::AddI32(std::string_view key, Index value) {
  PutScalar(Next(), key, GgufKeyType::kI32, static_cast<std::int32_t>(value));
}

void GgufKeys::AddF32(std::string_view key, double value) {
  PutScalar(Next(), key, GgufKeyType::kF32, static_cast<float>(value));
}

void GgufKeys::AddFlag(std::string_view key, bool value) {
  PutScalar(Next(), key, GgufKeyType::kBool, value);
}

void GgufKeys::AddText(std::string_view key, std::string_view value) {
  PutScalar(Next(), key, GgufKeyType::kString, value);
}

void GgufKeys::AddI32s(std::string_view key, std::span<const std::int32_t> values) {
  PutList<std::int32_t>(Next(), key, GgufKeyType::kI32, values);
}

void GgufKeys::AddF32s(std::string_view key, std::span<const float> values) {
  PutList<float>(Next(), key, GgufKeyType::kF32, values);
}

void GgufKeys::AddFlags(std::string_view key, const std::vector<bool>& values) {
  PutList<bool>(Next(), key, GgufKeyType::kBool, values);
}

void GgufKeys::AddTexts(std::string_view key, std::span<const std::string> values) {
  PutList<std::string_view>(Next(), key, GgufKeyType::kString, values);
}

Index GgufEntry::values() const {
  Index count = 1;
  for (const Index size : shape) count *= size;
  return count;
}

Index GgufEntry::bytes() const {
  return values() / InfoOf(encoding).block_cols * InfoOf(encoding).block_bytes;
}

std::string GgufHeader(const GgufKeys& keys, std::span<const GgufEntry> tensors) {
  std::string header = "GGUF";
  Put<std::uint32_t>(header, 3);
  Put<std::uint64_t>(header, tensors.size());
  Put(header, keys.count());
  header += keys.bytes();
  Index offset = 0;
  for (const GgufEntry& tensor : tensors) {
    Put(header, std::string_view(tensor.name));
    Put<std::uint32_t>(header, tensor.shape.size());
    for (auto size = tensor.shape.rbegin(); size != tensor.shape.rend(); ++size) Put(header, *size);
    Put(header, *GgufTypeId(tensor.encoding));
    Put(header, offset);
    offset += tensor.padded_bytes();
  }
  header.resize(RoundUp(std::ssize(header), kGgufAlignment));
  return header;
}

}  // namespace kimi
