// Typed reading of a config.json or of a GGUF's keys.
#pragma once

#include <filesystem>
#include <initializer_list>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/numeric.h"
#include "base/value.h"
#include "kimi/result.h"

namespace kimi {

// A view of an object, which must outlive it. A read that fails gives a harmless value and keeps an
// error that names the file and the key, so that a page of reads needs one look at status(). Views
// made from this one share that error. A key with no fallback is required, and null counts as
// absent.
class Settings {
 public:
  Settings(const std::filesystem::path& source, const Value& object);

  // The first failure, if any.
  const Status& status() const { return shared_->status; }
  const std::string& source() const { return shared_->source; }

  const Value* Find(std::string_view key) const;
  bool Has(std::string_view key) const { return Find(key) != nullptr; }

  Index Integer(std::string_view key, std::optional<Index> fallback = {}) const;
  double Number(std::string_view key, std::optional<double> fallback = {}) const;
  bool Flag(std::string_view key, bool fallback) const;
  std::string_view Text(std::string_view key, std::optional<std::string_view> fallback = {}) const;
  std::span<const Value> List(std::string_view key) const;  // Empty if absent.

  // An integer from 0 to kMaxDimension, which is therefore safe to multiply.
  Index Count(std::string_view key, std::optional<Index> fallback = {}) const;

  // A number that is finite and above 0 as a float; and one that is below.
  float Positive(std::string_view key, std::optional<double> fallback = {}) const;
  float Negative(std::string_view key) const;

  // For a setting with two names: the second if only that is present, or else the first.
  std::string_view Either(std::string_view first, std::string_view second) const {
    return Has(first) || !Has(second) ? first : second;
  }

  // A list of integers, or a lone one. Empty if absent.
  std::vector<Index> Integers(std::string_view key) const;

  // A list of strings. Empty if absent.
  std::vector<std::string> Texts(std::string_view key) const;

  // The object under `key`; an empty one if absent.
  Settings Section(std::string_view key) const;
  // A list of objects, or a lone one. Empty if absent.
  std::vector<Settings> Elements(std::string_view key) const;
  // Each member of this object, as its key and a section.
  std::vector<std::pair<std::string_view, Settings>> Members() const;
  // The keys that begin with `prefix`, by the rest of their names.
  Settings WithPrefix(std::string_view prefix) const;

  // Fails with kUnsupported, quoting the value of `key`. `reason` completes the sentence.
  void Refuse(std::string_view key, std::string_view reason) const;
  // Refuses `key` if it is present and none of `supported`.
  void Allow(std::string_view key, std::initializer_list<std::string_view> supported) const;
  // Fails with kDataLoss because `key` is missing, or is not what `expected` describes.
  void Reject(std::string_view key, std::string_view expected) const;

 private:
  struct Shared {
    std::string source;
    Status status;
  };

  Settings Child(std::string_view key, const Value* value) const;
  std::string Quote(std::string_view key) const;  // "`key` is value".

  std::shared_ptr<Shared> shared_;
  const Value* object_;  // Null for an absent section.
  std::string path_;     // From the root to `object_`, for messages.
  std::string prefix_;
};

}  // namespace kimi
