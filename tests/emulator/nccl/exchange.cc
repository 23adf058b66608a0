#include "emulator/nccl/exchange.h"

#include <cuda_bf16.h>

#include <algorithm>
#include <cstring>
#include <span>
#include <string>
#include <utility>

#include "emulator/diagnostics.h"

namespace kimi::emulator::nccl {
namespace {

Signature CounterpartOf(Signature signature) {
  if (signature.kind == Kind::kSend) {
    signature.kind = Kind::kRecv;
  } else if (signature.kind == Kind::kRecv) {
    signature.kind = Kind::kSend;
  }
  return signature;
}

// The data that follows a signature of `rank`'s.
std::size_t DataBytes(const Signature& signature, int rank) {
  const bool none = signature.kind == Kind::kRecv ||
                    (signature.kind == Kind::kBroadcast && rank != signature.root);
  return none ? 0 : signature.bytes();
}

// The two ends of a pipe list their transfers alike: the lower rank's sends come first.
int OrderOf(const Call& call) {
  if (call.peer < 0) return 0;
  return (call.signature.kind == Kind::kSend) == (call.rank < call.peer) ? 1 : 2;
}

// Rounds to T, as each hop of a ring does.
template <typename T>
void Accumulate(std::span<std::byte> sums, const std::byte* terms) {
  for (std::size_t at = 0; at < sums.size(); at += sizeof(T)) {
    T sum;
    T term;
    std::memcpy(static_cast<void*>(&sum), &sums[at], sizeof(T));
    std::memcpy(static_cast<void*>(&term), terms + at, sizeof(T));
    sum = static_cast<T>(static_cast<float>(sum) + static_cast<float>(term));
    std::memcpy(&sums[at], &sum, sizeof(T));
  }
}

}  // namespace

Exchange::Exchange(Mesh& mesh, std::vector<Call> calls, const library::KernelMemory& memory)
    : mesh_(mesh), calls_(std::move(calls)), links_(mesh.size()) {
  std::ranges::stable_sort(calls_, {}, OrderOf);
  for (const Call& call : calls_) {
    const Signature& signature = call.signature;
    Bytes input(call.input_bytes());
    if (!input.empty()) memory.read(call.input, input.data(), input.size());
    std::vector<std::size_t>& parts = parts_.emplace_back(mesh.size());
    for (int rank = 0; rank < mesh.size(); ++rank) {
      if (call.peer >= 0 && rank != call.peer) continue;
      Link& link = links_[rank];
      const std::span data = std::span(input).subspan(
          signature.kind == Kind::kReduceScatter ? rank * signature.bytes() : 0,
          DataBytes(signature, call.rank));
      if (rank == call.rank) {
        parts[rank] = link.in.size();
        link.in.insert(link.in.end(), data.begin(), data.end());
        link.read = link.in.size();
        continue;
      }
      const auto header = std::as_bytes(std::span(&signature, 1));
      link.out.insert(link.out.end(), header.begin(), header.end());
      link.out.insert(link.out.end(), data.begin(), data.end());
      link.expected.push_back({link.in.size(), CounterpartOf(signature), &call});
      parts[rank] = link.in.size() + sizeof(Signature);
      link.in.resize(parts[rank] + DataBytes(CounterpartOf(signature), rank));
    }
  }
}

library::Progress Exchange::Step(const library::KernelMemory& memory) {
  library::Progress progress;
  for (int rank = 0; rank < mesh_.size(); ++rank) {
    Link& link = links_[rank];
    if (link.expected.empty()) continue;
    const std::size_t before = link.written + link.read;
    link.written += mesh_.Write(rank, std::span(link.out).subspan(link.written));
    link.read += mesh_.Read(rank, std::span(link.in).subspan(link.read));
    CheckSignatures(rank);
    if (link.written + link.read != before) progress.moved = true;
    if (link.written < link.out.size() || link.read < link.in.size()) progress.awaited_rank = rank;
  }
  if (progress.awaited_rank) return progress;
  for (std::size_t call = 0; call < calls_.size(); ++call) {
    const Bytes output = OutputOf(call);
    if (!output.empty()) memory.write(calls_[call].output, output.data(), output.size());
  }
  return progress;
}

void Exchange::CheckSignatures(int peer) {
  Link& link = links_[peer];
  for (; link.checked < link.expected.size(); ++link.checked) {
    const auto& [at, expected, own] = link.expected[link.checked];
    if (link.read < at + sizeof(Signature)) return;
    Signature found{};
    std::memcpy(&found, &link.in[at], sizeof(found));
    if (found == expected) continue;
    AbortOnMisuse(own->signature.name(), "the ranks disagree: rank " + std::to_string(own->rank) +
                                             " runs " + own->signature.Describe() + ", and rank " +
                                             std::to_string(peer) + " " + found.Describe());
  }
}

Exchange::Bytes Exchange::OutputOf(std::size_t index) const {
  const Call& call = calls_[index];
  const Signature& signature = call.signature;
  const auto part = [&](std::size_t rank) { return &links_[rank].in[parts_[index][rank]]; };
  const std::size_t bytes = signature.bytes();
  const std::size_t ranks = links_.size();
  Bytes output(call.output_bytes());
  switch (signature.kind) {
    case Kind::kAllReduce:
    case Kind::kReduceScatter:
      // The order varies with the count, but not with the rank.
      std::copy_n(part(signature.count % ranks), bytes, output.data());
      for (std::size_t hop = 1; hop < ranks; ++hop) {
        const auto add = signature.type == ncclFloat ? Accumulate<float> : Accumulate<nv_bfloat16>;
        add(output, part((signature.count + hop) % ranks));
      }
      break;
    case Kind::kAllGather:
      for (std::size_t rank = 0; rank < ranks; ++rank) {
        std::copy_n(part(rank), bytes, &output[rank * bytes]);
      }
      break;
    case Kind::kBroadcast:
    case Kind::kRecv:
      std::copy_n(part(call.peer >= 0 ? call.peer : signature.root), bytes, output.data());
      break;
    case Kind::kSend:
      break;
  }
  return output;
}

}  // namespace kimi::emulator::nccl
