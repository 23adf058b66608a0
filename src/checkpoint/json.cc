#include "checkpoint/json.h"

#include <limits>
#include <nlohmann/json.hpp>
#include <optional>
#include <utility>
#include <vector>

#include "base/errors.h"
#include "base/mapped_file.h"
#include "checkpoint/locate.h"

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

  bool null() override { return Add({}); }
  bool boolean(bool value) override { return Add({value}); }
  bool number_integer(std::int64_t value) override { return Add({value}); }
  bool number_unsigned(std::uint64_t value) override {
    if (value > std::numeric_limits<Index>::max()) return Add({static_cast<double>(value)});
    return Add({static_cast<Index>(value)});
  }
  bool number_float(double value, const std::string& /*text*/) override { return Add({value}); }
  bool string(std::string& value) override { return Add({value}); }
  bool binary(binary_t& /*value*/) override { return Add({}); }

  bool start_object(std::size_t /*size*/) override { return Open({Value::Object()}); }
  bool start_array(std::size_t /*size*/) override { return Open({Value::List()}); }
  bool end_object() override { return Close(); }
  bool end_array() override { return Close(); }
  bool key(std::string& key) override {
    open_.back().key = key;
    return true;
  }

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

  bool Open(Value container) {
    if (open_.size() == kMaxDepth) return Fail("the JSON is nested too deeply");
    open_.push_back({std::move(container), {}, values_});
    return true;
  }

  bool Close() {
    Value container = std::move(open_.back().value);
    open_.pop_back();
    return Add(std::move(container));
  }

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
  return TreeBuilder(source, Stream{section, visit}).Parse(text).status();
}

}  // namespace kimi
