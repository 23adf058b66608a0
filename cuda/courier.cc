#include "cuda/courier.h"

#include <utility>

#include "backend/cuda_sizes.h"

namespace kimi::cuda {
namespace {

constexpr std::string_view kDoing = "cannot send experts to the GPU";

}  // namespace

Status Courier::Reserve() {
  for (Event* event : {&begun_[0], &begun_[1], &arrived_}) {
    KIMI_ASSIGN_OR_RETURN(*event, CreateEvent());
  }
  return placer_.Reserve();
}

void Courier::Begin() {
  std::swap(begun_[0], begun_[1]);
  stream_.Check(cudaEventRecord(begun_[0].get(), computing_.handle()), kDoing);
  stream_.Check(cudaStreamWaitEvent(stream_.handle(), begun_[1].get(), 0), kDoing);
}

void Courier::Send(const FfnWeights& stored, void* memory, FfnWeights* entry) {
  FfnWeights placed = stored;
  auto* next = static_cast<std::byte*>(memory);
  for (Matrix* matrix : {&placed.gate, &placed.up, &placed.down}) {
    *matrix = placer_.Place(*matrix, std::exchange(next, next + PlacedBytes(*matrix)));
  }
  placer_.Copy(entry, &placed, sizeof(placed));
}

void Courier::End() {
  stream_.Check(cudaEventRecord(arrived_.get(), stream_.handle()), kDoing);
  stream_.Check(cudaStreamWaitEvent(computing_.handle(), arrived_.get(), 0), kDoing);
}

void Courier::Report(Status outcome) {
  stream_.Fail(std::move(outcome));
  computing_.Fail(stream_.failure());
}

}  // namespace kimi::cuda
