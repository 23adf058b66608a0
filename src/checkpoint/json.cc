#include "checkpoint/json.h"

#include <limits>
#include <nlohmann/json.hpp>
#include <optional>
#include <utility>
#include <vector>

#include "base/errors.h"
#include "base/mapped_file.h"
#include "checkpoint/locate.h"
#include "checkpoint/plain_json.h"

namespace kimi {
namespace {

constexpr std::size_t kMaxDepth = 64;

struct Stream {
  std::string_view section;
  absl::FunctionRef<Status(Value::Member&)> visit;
};

// Turns the parser's events into a tree, less the members that go to a Stream.
class TreeBuilder final : public nlohmann::json::json_sax_t {
 public:
  TreeBuilder(const std::filesystem::path& source, std::optional<Stream> stream)
      : source_(source), stream_(stream) {}

  Result<Value> Parse(std::string_view text) && {
    if (!nlohmann::json::sax_parse(text.begin(), text.end(), this)) return status_;
    if (root_.As<Value::Object>() == nullptr) {
      return DataLoss("{}: holds {} where a JSON object belongs; download it again",
                      source_.string(), root_.Describe());
    }
    return std::move(root_);
  }

  // Unset if the text is not a plain object, in which case its first members may have been visited.
  std::optional<Status> Scan(std::string_view text) && {
    const bool whole = PlainJsonScanner(text, *this).Scan() && root_.As<Value::Object>() != nullptr;
    return whole || !status_.ok() ? std::optional(status_) : std::nullopt;
  }

  bool Open(bool is_object) {
    if (open_.size() == kMaxDepth) return Fail("the JSON is nested too deeply");
    constexpr std::size_t kUsualSize = 3;  // Enough for a tensor's entry, and for most shapes.
    Value& container = open_.emplace_back(Container{.values_before = values_}).value;
    if (is_object) {
      container.data.emplace<Value::Object>().reserve(kUsualSize);
    } else {
      container.data.emplace<Value::List>().reserve(kUsualSize);
    }
    return true;
  }

  bool Close() {
    Value container = std::move(open_.back().value);
    open_.pop_back();
    return Add(std::move(container));
  }

  bool Key(std::string_view key) {
    open_.back().key = key;
    return true;
  }

  bool Text(std::string_view text) { return Add({std::string(text)}); }

  bool Count(std::uint64_t count) {
    if (count > std::numeric_limits<Index>::max()) return Add({static_cast<double>(count)});
    return Add({static_cast<Index>(count)});
  }

  bool null() override { return Add({}); }
  bool boolean(bool value) override { return Add({value}); }
  bool number_integer(std::int64_t value) override { return Add({value}); }
  bool number_unsigned(std::uint64_t value) override { return Count(value); }
  bool number_float(double value, const std::string& /*text*/) override { return Add({value}); }
  bool string(std::string& value) override { return Text(value); }
  bool binary(binary_t& /*value*/) override { return Add({}); }

  bool start_object(std::size_t /*size*/) override { return Open(/*is_object=*/true); }
  bool start_array(std::size_t /*size*/) override { return Open(/*is_object=*/false); }
  bool end_object() override { return Close(); }
  bool end_array() override { return Close(); }
  bool key(std::string& key) override { return Key(key); }

  bool parse_error(std::size_t position, const std::string& /*token*/,
                   const nlohmann::json::exception& /*error*/) override {
    return Fail(fmt::format("the JSON is malformed or cut short at byte {}", position));
  }

 private:
  struct Container {
    Value value;
    std::string key;      // Of the member being parsed.
    Index values_before;  // How many values were held when it opened.
  };

  bool Add(Value value) {
    if (++values_ > kMaxValues) return Fail("the JSON has too many values");
    if (open_.empty()) {
      root_ = std::move(value);
      return true;
    }
    Container& parent = open_.back();
    if (auto* list = std::get_if<Value::List>(&parent.value.data)) {
      list->push_back(std::move(value));
      return true;
    }
    Value::Member member{std::move(parent.key), std::move(value)};
    if (stream_ && InStreamedObject(stream_->section)) {
      values_ = parent.values_before;
      status_ = stream_->visit(member);
      return status_.ok();
    }
    std::get<Value::Object>(parent.value.data).push_back(std::move(member));
    return true;
  }

  bool InStreamedObject(std::string_view section) const {
    return section.empty() ? open_.size() == 1 : open_.size() == 2 && open_[0].key == section;
  }

  bool Fail(std::string_view reason) {
    status_ = DataLoss("{}: {}; download it again", source_.string(), reason);
    return false;
  }

  const std::filesystem::path& source_;
  std::optional<Stream> stream_;
  std::vector<Container> open_;
  Index values_ = 0;
  Value root_;
  Status status_;
};

}  // namespace

Result<Value> ReadJsonFile(const std::filesystem::path& path) {
  if (!IsPresent(path)) {
    return NotFound("{}: the file is missing; download it from the model's repository",
                    path.string());
  }
  KIMI_ASSIGN_OR_RETURN(const MappedFile file, MappedFile::Open(path));
  return TreeBuilder(path, std::nullopt).Parse(file.text());
}

Status ForEachJsonMember(const std::filesystem::path& source, std::string_view text,
                         std::string_view section,
                         absl::FunctionRef<Status(Value::Member&)> visit) {
  Index visited = 0;
  const auto count = [&](Value::Member& member) { return ++visited, visit(member); };
  if (std::optional<Status> status = TreeBuilder(source, Stream{section, count}).Scan(text)) {
    return *std::move(status);
  }
  const auto resume = [&](Value::Member& member) {
    return visited-- > 0 ? Status() : visit(member);
  };
  return TreeBuilder(source, Stream{section, resume}).Parse(text).status();
}

}  // namespace kimi
