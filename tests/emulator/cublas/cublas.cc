// The stand-in for libcublas: handles and the two general matrix products.
//
// What the real library refuses is refused with its status. What it would accept, at a silent cost
// in speed or precision, aborts.

#include <cublas_v2.h>
#include <cuda_runtime_api.h>

#include <algorithm>
#include <cstdint>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "emulator/cublas/gemm.h"
#include "emulator/cublas/operands.h"
#include "emulator/diagnostics.h"
#include "emulator/runtime/library.h"

namespace kimi::emulator {
namespace {

constexpr std::uintptr_t kWorkspaceAlignment = 256;
constexpr std::size_t kHopperWorkspaceBytes = 32 << 20;
constexpr std::size_t kScribbledBytes = 4096;

struct Handle {
  int device = 0;
  cudaStream_t stream = nullptr;
  bool full_precision_reduction = false;
  void* workspace = nullptr;
  std::size_t workspace_bytes = 0;
  bool workspace_discarded = false;
};

// Never destroyed, since static destructors call cuBLAS. A handle is never given out twice.
struct Handles {
  std::mutex mutex;
  std::map<cublasHandle_t, Handle> live;
  std::uintptr_t last = 0;
};

Handles& AllHandles() {
  static Handles* const handles = new Handles;
  return *handles;
}

[[noreturn]] void Refuse(const char* call, cublasStatus_t status, const std::string& why) {
  Print(std::string(call) + " returns " + cublasGetStatusName(status), why);
  throw status;
}

// Runs `body` on the state behind `handle`, and returns the status that it throws, if any.
template <typename Body>
cublasStatus_t WithHandle(const char* call, cublasHandle_t handle, const Body& body) {
  if (handle == nullptr) return CUBLAS_STATUS_NOT_INITIALIZED;
  int device = 0;
  cudaGetDevice(&device);
  Handles& handles = AllHandles();
  const std::lock_guard lock(handles.mutex);
  const auto found = handles.live.find(handle);
  if (found == handles.live.end())
    AbortOnMisuse(call, "the handle was destroyed, or never created");
  if (found->second.device != device) {
    AbortOnMisuse(call, "the handle belongs to device " + std::to_string(found->second.device) +
                            ", but device " + std::to_string(device) + " is current");
  }
  try {
    body(call, found->second);
    return CUBLAS_STATUS_SUCCESS;
  } catch (const cublasStatus_t& status) {
    return status;
  }
}

// One operand as the caller gives it.
struct Operand {
  const void* data;
  cudaDataType type;
  int pitch;
  long long stride = 0;
  cublasOperation_t operation = CUBLAS_OP_N;
};

struct Request {
  Operand a, b, c;
  int m, n, k;
  int batch;
  const void* alpha;
  const void* beta;
  cublasComputeType_t compute_type;
};

// `rows` and `columns` are those of op(operand).
Matrices ToMatrices(const char* call, const std::string& name, const Operand& operand, int rows,
                    int columns) {
  if (operand.operation > CUBLAS_OP_C)
    Refuse(call, CUBLAS_STATUS_INVALID_VALUE, "unknown operation");
  if (operand.operation != CUBLAS_OP_N) std::swap(rows, columns);
  if (operand.pitch < std::max(rows, 1)) {
    Refuse(call, CUBLAS_STATUS_INVALID_VALUE,
           name + " has " + std::to_string(rows) + " rows but the leading dimension " +
               std::to_string(operand.pitch));
  }
  return {operand.data, operand.type == CUDA_R_16BF, rows, columns, operand.pitch, operand.stride};
}

Gemm ToGemm(const char* call, const Request& request) {
  const auto& [a, b, c, m, n, k, batch, alpha, beta, compute_type] = request;
  if (m < 0 || n < 0 || k < 0 || batch < 0 || alpha == nullptr || beta == nullptr) {
    Refuse(call, CUBLAS_STATUS_INVALID_VALUE, "a size is negative, or alpha or beta is null");
  }
  if (a.type != b.type || (a.type != CUDA_R_16BF && a.type != CUDA_R_32F) ||
      (c.type != a.type && c.type != CUDA_R_32F) || compute_type != CUBLAS_COMPUTE_32F) {
    Refuse(call, CUBLAS_STATUS_NOT_SUPPORTED,
           "the types must be bf16 to bf16, bf16 to f32 or f32 to f32, with CUBLAS_COMPUTE_32F");
  }
  return {.a = ToMatrices(call, "A", a, m, k),
          .b = ToMatrices(call, "B", b, k, n),
          .c = ToMatrices(call, "C", c, m, n),
          .transpose_a = a.operation != CUBLAS_OP_N,
          .transpose_b = b.operation != CUBLAS_OP_N,
          .batch = batch,
          .alpha = *static_cast<const float*>(alpha),
          .beta = *static_cast<const float*>(beta)};
}

void QueueProduct(const char* call, const Handle& handle, const Request& request) {
  const Gemm gemm = ToGemm(call, request);
  if (request.m == 0 || request.n == 0 || request.batch == 0) return;
  if (request.k == 0) AbortAsUnimplemented(std::string(call) + " with k = 0");
  CheckOperands(call, gemm, handle.device);
  if (gemm.c.bf16 && !handle.full_precision_reduction) {
    AbortOnMisuse(call,
                  "partial sums may be rounded to bf16 without "
                  "CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION");
  }
  if (handle.workspace_discarded) {
    AbortOnMisuse(call, "cublasSetStream discarded the workspace; set it afterwards");
  }
  const auto kernel = [gemm, handle](const library::KernelMemory& memory) {
    // What the caller keeps in the workspace is lost, and a workspace that was freed faults.
    const std::vector<std::byte> scribble(std::min(handle.workspace_bytes, kScribbledBytes),
                                          std::byte{0xFF});
    if (!scribble.empty()) memory.write(handle.workspace, scribble.data(), scribble.size());
    Multiply(gemm, memory);
  };
  if (library::Launch(call, handle.stream, kernel) != cudaSuccess) {
    throw CUBLAS_STATUS_EXECUTION_FAILED;
  }
}

struct Description {
  cublasStatus_t status;
  const char* name;
  const char* text;
};

// Every status that the stand-in returns, in the words of the real library.
Description Describe(cublasStatus_t status) {
  constexpr Description kDescriptions[] = {
      {CUBLAS_STATUS_SUCCESS, "CUBLAS_STATUS_SUCCESS", "success"},
      {CUBLAS_STATUS_NOT_INITIALIZED, "CUBLAS_STATUS_NOT_INITIALIZED",
       "the library was not initialized"},
      {CUBLAS_STATUS_INVALID_VALUE, "CUBLAS_STATUS_INVALID_VALUE",
       "an unsupported value or parameter was passed to the function"},
      {CUBLAS_STATUS_EXECUTION_FAILED, "CUBLAS_STATUS_EXECUTION_FAILED",
       "the function failed to launch on the GPU"},
      {CUBLAS_STATUS_NOT_SUPPORTED, "CUBLAS_STATUS_NOT_SUPPORTED",
       "the requested functionality is not supported"},
  };
  for (const Description& description : kDescriptions) {
    if (description.status == status) return description;
  }
  return {status, "unrecognized status", "unrecognized status"};
}

}  // namespace

extern "C" {

cublasStatus_t cublasCreate_v2(cublasHandle_t* handle) {
  if (handle == nullptr) return CUBLAS_STATUS_INVALID_VALUE;
  int device = 0;
  if (cudaGetDevice(&device) != cudaSuccess || library::OpenCublasHandle() != cudaSuccess) {
    return CUBLAS_STATUS_NOT_INITIALIZED;
  }
  Handles& handles = AllHandles();
  const std::lock_guard lock(handles.mutex);
  // NOLINTNEXTLINE(performance-no-int-to-ptr): a handle is never dereferenced.
  *handle = reinterpret_cast<cublasHandle_t>(++handles.last);
  handles.live[*handle] = {.device = device};
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasDestroy_v2(cublasHandle_t handle) {
  return WithHandle(__func__, handle, [&](const char*, const Handle& state) {
    const int device = state.device;
    AllHandles().live.erase(handle);
    if (library::CloseCublasHandle(device) != cudaSuccess) throw CUBLAS_STATUS_EXECUTION_FAILED;
  });
}

cublasStatus_t cublasSetStream_v2(cublasHandle_t handle, cudaStream_t streamId) {
  return WithHandle(__func__, handle, [&](const char*, Handle& state) {
    state.stream = streamId;
    state.workspace_discarded = state.workspace != nullptr;
  });
}

cublasStatus_t cublasSetWorkspace_v2(cublasHandle_t handle, void* workspace,
                                     size_t workspaceSizeInBytes) {
  return WithHandle(__func__, handle, [&](const char* call, Handle& state) {
    if (reinterpret_cast<std::uintptr_t>(workspace) % kWorkspaceAlignment != 0) {
      Refuse(call, CUBLAS_STATUS_INVALID_VALUE, "the workspace is not aligned to 256 bytes");
    }
    if (workspaceSizeInBytes > 0 &&
        !library::IsDeviceRange(state.device, workspace, workspaceSizeInBytes)) {
      AbortOnMisuse(call, "the workspace is not within one allocation of the handle's device");
    }
    int major = 0;
    cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, state.device);
    if (major >= 9 && workspaceSizeInBytes < kHopperWorkspaceBytes) {
      AbortOnMisuse(call, "the fast kernels of sm_90 need a workspace of 32 MiB");
    }
    state.workspace = workspace;
    state.workspace_bytes = workspaceSizeInBytes;
    state.workspace_discarded = false;
  });
}

cublasStatus_t cublasSetMathMode(cublasHandle_t handle, cublasMath_t mode) {
  return WithHandle(__func__, handle, [&](const char* call, Handle& state) {
    const int arithmetic = mode & ~CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION;
    if (arithmetic != CUBLAS_DEFAULT_MATH && arithmetic != CUBLAS_PEDANTIC_MATH) {
      AbortOnMisuse(call, "this mode lets float32 products round their inputs");
    }
    state.full_precision_reduction = arithmetic != mode;
  });
}

// The algorithm is a hint that cuBLAS itself ignores from sm_80 on.
cublasStatus_t cublasGemmEx(cublasHandle_t handle, cublasOperation_t transa,
                            cublasOperation_t transb, int m, int n, int k, const void* alpha,
                            const void* A, cudaDataType Atype, int lda, const void* B,
                            cudaDataType Btype, int ldb, const void* beta, void* C,
                            cudaDataType Ctype, int ldc, cublasComputeType_t computeType,
                            cublasGemmAlgo_t /*algo*/) {
  return WithHandle(__func__, handle, [&](const char* call, const Handle& state) {
    const Operand a = {A, Atype, lda, 0, transa};
    const Operand b = {B, Btype, ldb, 0, transb};
    const Operand c = {C, Ctype, ldc};
    QueueProduct(call, state, {a, b, c, m, n, k, 1, alpha, beta, computeType});
  });
}

cublasStatus_t cublasGemmStridedBatchedEx(
    cublasHandle_t handle, cublasOperation_t transa, cublasOperation_t transb, int m, int n, int k,
    const void* alpha, const void* A, cudaDataType Atype, int lda, long long strideA, const void* B,
    cudaDataType Btype, int ldb, long long strideB, const void* beta, void* C, cudaDataType Ctype,
    int ldc, long long strideC, int batchCount, cublasComputeType_t computeType,
    cublasGemmAlgo_t /*algo*/) {
  return WithHandle(__func__, handle, [&](const char* call, const Handle& state) {
    const Operand a = {A, Atype, lda, strideA, transa};
    const Operand b = {B, Btype, ldb, strideB, transb};
    const Operand c = {C, Ctype, ldc, strideC};
    QueueProduct(call, state, {a, b, c, m, n, k, batchCount, alpha, beta, computeType});
  });
}

const char* cublasGetStatusName(cublasStatus_t status) { return Describe(status).name; }
const char* cublasGetStatusString(cublasStatus_t status) { return Describe(status).text; }

}  // extern "C"
}  // namespace kimi::emulator
