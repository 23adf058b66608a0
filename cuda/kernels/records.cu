// Work: a thread copies one column of one row, in every field that is as wide.
#include <algorithm>

#include "cuda/kernels/ptx.cuh"
#include "cuda/kernels/records.h"

namespace kimi::cuda {
namespace {

constexpr int kThreads = 256;

__global__ void __launch_bounds__(kThreads)
    CopyRecordsKernel(const __grid_constant__ CopyRecordsArgs args) {
  const Index row = blockIdx.x;
  const Index column = Index{blockIdx.y} * kThreads + threadIdx.x;
  WaitForPrevious();
  float* record = args.records[row];
  if (record == nullptr) return;
  record += args.offset;
#pragma unroll
  for (std::size_t i = 0; i < args.fields.size(); ++i) {
    const CopyRecordsArgs::Field field = args.fields[i];
    if (column < field.width) {
      float* value = field.data + row * field.width + column;
      *(args.restores ? value : record + column) = args.restores ? record[column] : *value;
    }
    record += field.width;
  }
}

}  // namespace

void Launch(Stream& stream, const CopyRecordsArgs& args) {
  Index widest = 1;
  for (const auto& field : args.fields) widest = std::max(widest, field.width);
  stream.Launch(CopyRecordsKernel, {dim3(args.rows, CeilDiv(widest, kThreads)), kThreads}, args);
}

}  // namespace kimi::cuda
