// Codecs are the system's shared libraries, loaded when a file first needs one. So libkimi itself
// depends on none, and a codec's security fixes reach it without a new build.
#pragma once

#include "kimi/result.h"

namespace kimi {

// The base of a table of a library's functions. The library is never unloaded.
class CodecLibrary {
 public:
  // Whether the library and all the table's functions were found.
  const Status& status() const { return status_; }

 protected:
  CodecLibrary(const char* format, const char* file);
  void* Find(const char* function);

 private:
  void Fail();

  const char* format_;
  void* handle_;
  Status status_;
};

// A member of such a table, with the name and type that the library's header gives the function.
// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a name.
#define KIMI_CODEC_FUNCTION(name) \
  decltype(&::name) name = reinterpret_cast<decltype(&::name)>(Find(#name))
// NOLINTEND(bugprone-macro-parentheses)

}  // namespace kimi
