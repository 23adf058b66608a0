#include "ptx/module.h"

#include <algorithm>
#include <cstring>
#include <unordered_map>

#include "ptx/decode/decoder.h"
#include "ptx/decode/syntax.h"
#include "ptx/text.h"

namespace kimi::ptx {

struct Module::Impl {
  Impl(DeviceMemory& device_memory, int ordinal) : memory(device_memory), device(ordinal) {}

  Address Resolve(const Declaration& variable) {
    // By its place in the text, since variables of different functions may share a name.
    const char* key = variable.name.data();
    if (const auto found = addresses.find(key); found != addresses.end()) return found->second;
    const Address address = addresses[key] = memory.Allocate(variable.bytes, device);
    if (address == 0) throw Unsupported{Concat("no memory for the variable ", variable.name)};
    memory.Fill(address, 0, variable.bytes);
    if (!variable.initializer.empty()) {
      Lexer lexer(variable.initializer);
      Initialize(address, variable.type, ParseOperand(lexer));
    }
    return address;
  }

  // Returns the address after what it wrote.
  Address Initialize(Address at, Type type, const Operand& value) {
    if (value.kind == Operand::kList) {
      for (const Operand& element : value.elements) at = Initialize(at, type, element);
      return at;
    }
    std::uint64_t bits = value.LiteralBits(type.wide());
    if (value.kind == Operand::kName) {
      const auto target = outline.variables.find(value.name);
      if (target == outline.variables.end())
        throw Unsupported{Concat("the address of ", value.name)};
      bits += Resolve(target->second);
    }
    memory.Write(at, &bits, type.bytes());
    return at + type.bytes();
  }

  DeviceMemory& memory;
  int device;
  Outline outline;
  std::optional<Fault> error;  // Of the outline.
  std::unordered_map<std::string, Kernel> kernels;
  std::unordered_map<const char*, Address> addresses;
};

Module::Module(std::string_view text, DeviceMemory& memory, int device)
    : impl_(std::make_unique<Impl>(memory, device)) {
  try {
    impl_->outline = ParseOutline(text);
  } catch (const Unsupported& error) {
    impl_->error = Fault{.message = Concat(Name(FaultKind::kUnsupported), ": ", error.what)};
  }
}

Module::~Module() {
  for (const auto& [key, address] : impl_->addresses) impl_->memory.Free(address);
}

int Module::target() const { return impl_->outline.target; }

const Kernel* Module::FindKernel(std::string_view name) {
  const std::string key(name);
  if (const auto found = impl_->kernels.find(key); found != impl_->kernels.end()) {
    return &found->second;
  }
  if (impl_->error) return &(impl_->kernels[key] = {.name = key, .error = impl_->error});
  const auto function = impl_->outline.functions.find(name);
  if (function == impl_->outline.functions.end() || !function->second.is_kernel) return nullptr;
  const auto resolve = [this](const Declaration& variable) { return impl_->Resolve(variable); };
  return &(impl_->kernels[key] = DecodeKernel(name, impl_->outline, resolve));
}

std::optional<Variable> Module::FindVariable(std::string_view name) {
  const auto found = impl_->outline.variables.find(name);
  if (found == impl_->outline.variables.end() || found->second.space == ".shared") {
    return std::nullopt;
  }
  try {
    return Variable{impl_->Resolve(found->second), found->second.bytes};
  } catch (const Unsupported&) {
    return std::nullopt;
  }
}

std::vector<std::string> Module::KernelNames() const {
  std::vector<std::string> names;
  for (const auto& [name, function] : impl_->outline.functions) {
    if (function.is_kernel) names.emplace_back(name);
  }
  std::ranges::sort(names);
  return names;
}

std::vector<Fault> Module::DecodeAll() {
  if (impl_->error) return {*impl_->error};
  std::vector<Fault> errors;
  for (const std::string& name : KernelNames()) {
    if (const std::optional<Fault>& error = FindKernel(name)->error) errors.push_back(*error);
  }
  return errors;
}

}  // namespace kimi::ptx
