#include "emulator/runtime/modules.h"

#include <cxxabi.h>

#include <cstdlib>

#include "emulator/runtime/errors.h"
#include "emulator/runtime/fat_binary.h"

namespace kimi::emulator {
namespace {

// For a kernel that the driver would compile from PTX, whose true count only ptxas knows.
constexpr int kAssumedRegisters = 32;

std::string Demangle(const std::string& name) {
  if (!name.starts_with("_Z")) return name;
  const std::unique_ptr<char, void (*)(void*)> plain(
      abi::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr), std::free);
  return plain != nullptr ? plain.get() : name;
}

}  // namespace

struct Modules::Binary {
  bool read = false;
  bool unloaded = false;
  std::optional<Image> image;
  std::map<int, ptx::Module> modules;  // By device.
};

void Modules::Register(const void* wrapper) { binaries_[wrapper] = std::make_shared<Binary>(); }

void Modules::RegisterSymbol(const void* wrapper, const void* host_address, const char* name) {
  symbols_.insert({host_address, {.wrapper = wrapper, .name = name}});
}

void Modules::Unregister(const void* wrapper) {
  binaries_.at(wrapper)->unloaded = true;
  binaries_.erase(wrapper);
  std::erase_if(symbols_, [&](const auto& entry) { return entry.second.wrapper == wrapper; });
}

ptx::Module* Modules::Load(const void* wrapper, int device) {
  Binary& binary = *binaries_.at(wrapper);
  if (!binary.read) {
    binary.image = SelectImage(wrapper, profile_.capability);
    binary.read = true;
  }
  if (!binary.image) return nullptr;
  return &binary.modules.try_emplace(device, binary.image->ptx, memory_, device).first->second;
}

Function& Modules::GetFunction(const void* host_address, int device) {
  const auto found = symbols_.lower_bound(host_address);
  if (found == symbols_.end() || found->first != host_address) {
    Refuse(cudaErrorInvalidDeviceFunction, "no loaded module has registered this kernel");
  }
  Symbol& symbol = found->second;
  if (const auto loaded = symbol.functions.find(device); loaded != symbol.functions.end()) {
    return loaded->second;
  }

  ptx::Module* const module = Load(symbol.wrapper, device);
  const std::shared_ptr<Binary>& binary = binaries_.at(symbol.wrapper);
  if (!binary->image) throw Error{cudaErrorNoKernelImageForDevice};
  const Image& image = *binary->image;
  const ptx::Kernel* const kernel = module->FindKernel(symbol.name);
  if (kernel == nullptr) {
    Refuse(cudaErrorInvalidDeviceFunction, Demangle(symbol.name) + " is not in this card's code");
  }
  const auto registers = image.registers.find(symbol.name);
  const int assumed =
      kernel->registers != 0 ? static_cast<int>(kernel->registers) : kAssumedRegisters;
  return symbol.functions[device] = {
             .name = Demangle(symbol.name),
             .kernel = {binary, kernel},
             .unloaded = {binary, &binary->unloaded},
             .ptx_version = image.ptx_version,
             .binary_version = image.binary_version,
             .registers = registers != image.registers.end() ? registers->second : assumed,
             .max_dynamic_shared_bytes =
                 kSharedWithoutOptIn - static_cast<int>(kernel->static_shared_bytes)};
}

ptx::Variable Modules::GetVariable(const void* host_address, int device) {
  if (const auto found = symbols_.find(host_address); found != symbols_.end()) {
    ptx::Module* const module = Load(found->second.wrapper, device);
    if (module == nullptr) throw Error{cudaErrorNoKernelImageForDevice};
    if (const auto variable = module->FindVariable(found->second.name)) return *variable;
  }
  Refuse(cudaErrorInvalidSymbol, "no loaded module has registered this variable");
}

DecodeResult Modules::DecodeAll(int device) {
  DecodeResult result;
  for (const auto& [wrapper, binary] : binaries_) {
    ptx::Module* const module = Load(wrapper, device);
    if (module == nullptr) continue;
    for (const std::string& name : module->KernelNames()) result.kernels.push_back(Demangle(name));
    for (ptx::Fault& error : module->DecodeAll()) result.errors.push_back(std::move(error));
  }
  return result;
}

}  // namespace kimi::emulator
