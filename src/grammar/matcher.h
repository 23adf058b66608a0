// Holds an output to a schema, token by token.
#pragma once

#include <memory>

#include "grammar/schema.h"
#include "grammar/token_mask.h"
#include "grammar/token_trie.h"
#include "kimi/common.h"

namespace kimi {

// The control tokens of K3's tags.
struct TagTokens {
  TokenId open;
  TokenId close;
  TokenId sep;
};

// Follows one output, which can always still be completed. One thread at a time. The trie must
// outlive it.
class Matcher {
 public:
  // A JSON text.
  Matcher(std::shared_ptr<const Schema> schema, const TokenTrie& trie);

  // The members of an object, as K3 writes a call's arguments: any number of
  //   «open»argument key="KEY" type="TYPE"«sep»VALUE«close»argument«sep»
  // where a string VALUE is raw text and any other is JSON. `schema` must be object_only.
  Matcher(std::shared_ptr<const Schema> schema, const TokenTrie& trie, TagTokens tags);

  // A copy goes on by itself, but shares a cache, and so must stay on the same thread.
  Matcher(const Matcher& other);
  Matcher& operator=(const Matcher& other) { return *this = Matcher(other); }
  Matcher(Matcher&&) noexcept;
  Matcher& operator=(Matcher&&) noexcept;
  ~Matcher();

  // Overwrites `mask`, which must be at least as large as the trie, with exactly the tokens that
  // may come next. There is one unless complete().
  void FillMask(TokenMask& mask);

  // False, changing nothing, if `token` may not come next.
  bool Accept(TokenId token);

  // Whether the output may end here. The token that ends it is the caller's to allow.
  bool complete() const;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace kimi
