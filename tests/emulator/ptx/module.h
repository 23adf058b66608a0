// A PTX module: its kernels and variables.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ptx/fault.h"
#include "ptx/memory.h"

namespace kimi::ptx {

struct Program;

struct Parameter {
  std::uint32_t offset = 0;  // In the block of arguments that Launch() takes.
  std::uint32_t bytes = 0;
};

struct Kernel {
  std::string name;  // Mangled.
  std::vector<Parameter> parameters;
  std::uint32_t parameter_bytes = 0;
  std::uint32_t static_shared_bytes = 0;
  std::uint32_t local_bytes = 0;
  std::uint32_t max_threads = 0;  // From __launch_bounds__; 0 without.
  // What ptxas gives each thread of a kernel that uses setmaxnreg; 0 for others.
  std::uint32_t registers = 0;

  // Why the kernel cannot run: it names the first instruction that is not known. Launch() returns
  // this fault.
  std::optional<Fault> error;
  std::shared_ptr<const Program> program;
};

// A __device__ or __constant__ variable.
struct Variable {
  Address address = 0;
  std::uint64_t bytes = 0;
};

// A module as loaded on one device. Loading only finds where each function starts; a kernel is
// decoded, and a variable allocated and initialised, on first use. Not thread-safe.
class Module {
 public:
  // `text` and `memory` must outlive the module, which frees its variables when it is destroyed.
  Module(std::string_view text, DeviceMemory& memory, int device = 0);
  ~Module();
  Module(const Module&) = delete;
  Module& operator=(const Module&) = delete;

  // 80 for `.target sm_80`.
  int target() const;

  // Null if there is no such kernel. Valid as long as the module.
  const Kernel* FindKernel(std::string_view name);
  std::optional<Variable> FindVariable(std::string_view name);

  std::vector<std::string> KernelNames() const;

  // Decodes every kernel, and returns the error of each that cannot run.
  std::vector<Fault> DecodeAll();

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace kimi::ptx
