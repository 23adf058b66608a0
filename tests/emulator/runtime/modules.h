#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "emulator/control.h"
#include "emulator/profile.h"
#include "ptx/module.h"

namespace kimi::emulator {

// A kernel as loaded on one device.
struct Function {
  std::string name;                           // Demangled.
  std::shared_ptr<const ptx::Kernel> kernel;  // Keeps its module alive for work that is queued.
  std::shared_ptr<const bool> unloaded;
  int ptx_version = 0;
  int binary_version = 0;
  int registers = 0;
  int max_dynamic_shared_bytes = 0;
  int preferred_carveout = -1;
};

// The fat binaries that nvcc's start-up code has registered. Registering one only notes its
// address; it is read, and loaded on a device, when one of its symbols is first used there.
class Modules {
 public:
  Modules(const Profile& profile, ptx::DeviceMemory& memory) : profile_(profile), memory_(memory) {}

  // `wrapper` serves as the module's handle. `name` must live as long as the module.
  void Register(const void* wrapper);
  void RegisterSymbol(const void* wrapper, const void* host_address, const char* name);
  void Unregister(const void* wrapper);

  // Each throws an Error if the symbol is unknown or its module has no code for the card.
  Function& GetFunction(const void* host_address, int device);
  ptx::Variable GetVariable(const void* host_address, int device);

  DecodeResult DecodeAll(int device);

 private:
  struct Binary;
  struct Symbol {
    const void* wrapper = nullptr;
    const char* name = nullptr;
    std::map<int, Function> functions;  // By device.
  };

  // Null if the binary has no code for the card.
  ptx::Module* Load(const void* wrapper, int device);

  const Profile& profile_;
  ptx::DeviceMemory& memory_;
  std::map<const void*, std::shared_ptr<Binary>> binaries_;
  // Several binaries register an instance of a template that each of them holds.
  std::multimap<const void*, Symbol> symbols_;
};

}  // namespace kimi::emulator
