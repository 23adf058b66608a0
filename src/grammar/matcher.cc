#include "grammar/matcher.h"

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "grammar/argument_cursor.h"
#include "grammar/json_cursor.h"
#include "grammar/string_masker.h"

namespace kimi {

using grammar::ArgumentCursor;
using grammar::JsonCursor;
using grammar::SymbolTree;
using grammar::Tag;

class Matcher::Impl {
 public:
  virtual ~Impl() = default;
  virtual std::unique_ptr<Impl> Clone() const = 0;
  virtual void FillMask(TokenMask& mask) = 0;
  virtual bool Accept(TokenId token) = 0;
  virtual bool complete() const = 0;

  template <typename Cursor>
  class Of;
  class OfArguments;
};

// Takes the tokens that are text.
template <typename Cursor>
class Matcher::Impl::Of : public Impl {
 public:
  Of(std::shared_ptr<const Schema> schema, const TokenTrie& trie)
      : schema_(std::move(schema)),
        trie_(trie),
        strings_(std::make_shared<grammar::StringMasker>(trie.plain())),
        cursor_(schema_->grammar()) {}

  Of(const Of& other)
      : schema_(other.schema_),
        trie_(other.trie_),
        strings_(other.strings_),
        cursor_(other.cursor_) {}
  Of& operator=(const Of&) = delete;

  std::unique_ptr<Impl> Clone() const override { return std::make_unique<Of>(*this); }

  void FillMask(TokenMask& mask) override {
    mask.ForbidAll();
    const std::optional<grammar::StringPosition> position = cursor_.string_position();
    if (!position) return Walk(trie_.all(), mask);
    for (const grammar::Candidate& candidate : position->candidates) {
      const grammar::StringShape& shape = schema_->grammar().strings[candidate.shape];
      strings_->Allow({shape, candidate.state, position->length, position->bare_controls}, mask);
    }
    Walk(trie_.not_plain(), mask);
  }

  bool Accept(TokenId token) override {
    if (token < 0 || token >= trie_.size() || trie_.bytes(token).empty()) return false;
    Cursor next = cursor_;
    for (const char byte : trie_.bytes(token)) {
      if (!next.Feed(static_cast<std::uint8_t>(byte))) return false;
    }
    cursor_ = std::move(next);
    return true;
  }

  bool complete() const override { return cursor_.complete(); }

 protected:
  Cursor& cursor() { return cursor_; }

 private:
  void Walk(const SymbolTree& tree, TokenMask& mask) {
    path_.assign(1, cursor_);
    tree.Walk(mask, [&](const SymbolTree::Node& node) {
      if (node.depth == std::ssize(path_)) {
        path_.push_back(path_.back());
      } else {
        path_[node.depth] = path_[node.depth - 1];
      }
      return path_[node.depth].Feed(static_cast<std::uint8_t>(node.symbol));
    });
  }

  std::shared_ptr<const Schema> schema_;
  const TokenTrie& trie_;
  std::shared_ptr<grammar::StringMasker> strings_;
  Cursor cursor_;
  std::vector<Cursor> path_;  // During a walk, by depth in the tree.
};

// Also takes the tags.
class Matcher::Impl::OfArguments final : public Of<ArgumentCursor> {
 public:
  OfArguments(std::shared_ptr<const Schema> schema, const TokenTrie& trie, TagTokens tags)
      : Of(std::move(schema), trie),
        tags_{{{tags.open, Tag::kOpen}, {tags.close, Tag::kClose}, {tags.sep, Tag::kSep}}} {}

  std::unique_ptr<Impl> Clone() const override { return std::make_unique<OfArguments>(*this); }

  void FillMask(TokenMask& mask) override {
    Of::FillMask(mask);
    for (const auto& [id, tag] : tags_) {
      if (ArgumentCursor(cursor()).Feed(tag)) mask.Allow(id);
    }
  }

  bool Accept(TokenId token) override {
    const auto tag = std::ranges::find(tags_, token, &std::pair<TokenId, Tag>::first);
    if (tag == tags_.end()) return Of::Accept(token);
    ArgumentCursor next = cursor();
    if (!next.Feed(tag->second)) return false;
    cursor() = std::move(next);
    return true;
  }

 private:
  std::array<std::pair<TokenId, Tag>, 3> tags_;
};

Matcher::Matcher(std::shared_ptr<const Schema> schema, const TokenTrie& trie)
    : impl_(std::make_unique<Impl::Of<JsonCursor>>(std::move(schema), trie)) {}

Matcher::Matcher(std::shared_ptr<const Schema> schema, const TokenTrie& trie, TagTokens tags)
    : impl_(std::make_unique<Impl::OfArguments>(std::move(schema), trie, tags)) {}

Matcher::Matcher(const Matcher& other) : impl_(other.impl_->Clone()) {}
Matcher::Matcher(Matcher&&) noexcept = default;
Matcher& Matcher::operator=(Matcher&&) noexcept = default;
Matcher::~Matcher() = default;

void Matcher::FillMask(TokenMask& mask) { impl_->FillMask(mask); }
bool Matcher::Accept(TokenId token) { return impl_->Accept(token); }
bool Matcher::complete() const { return impl_->complete(); }

}  // namespace kimi
