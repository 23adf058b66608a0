#include "media/codec_library.h"

#include <dlfcn.h>

#include "base/errors.h"

namespace kimi {

CodecLibrary::CodecLibrary(const char* format, const char* file)
    : format_(format), handle_(dlopen(file, RTLD_NOW | RTLD_LOCAL)) {
  if (handle_ == nullptr) Fail();
}

void* CodecLibrary::Find(const char* function) {
  if (!status_.ok()) return nullptr;
  void* address = dlsym(handle_, function);
  if (address == nullptr) Fail();
  return address;
}

void CodecLibrary::Fail() {
  const char* reason = dlerror();
  status_ = Unsupported("the library that decodes {} does not load: {}; install it, or give pixels",
                        format_, reason != nullptr ? reason : "");
}

}  // namespace kimi
