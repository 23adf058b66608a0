#include "engine/experts/disk_experts.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "base/status.h"

namespace kimi {
namespace {

// The most experts that are read ahead of their use. More would only push others out of the cache.
constexpr Index kMostFresh = 32;

// Counts of use are halved this often.
constexpr Index kAgeingSteps = 512;

}  // namespace

Status DiskExperts::Reserve(const Shelves& shelves, Index bytes) {
  shelves_ = shelves;
  KIMI_ASSIGN_OR_RETURN(memory_, AllocateHost(shelves.BytesWithin(bytes), "the cache of experts"));
  auto* next = memory_.as<std::byte>();
  for (const Shelves::Shelf& shelf : shelves.all()) {
    for (Slot& slot : slots_.emplace_back(shelves.Slots(shelf, bytes))) {
      slot.memory = std::exchange(next, next + shelf.slot_bytes);
    }
  }
  for (const LayerWeights& layer : weights_.layers) {
    records_.emplace_back(layer.experts.size());
    request_.reserve(layer.experts.size());
  }
  return reader_.Start();
}

const FfnWeights& DiskExperts::Expert(Index layer, Index expert) const {
  const Slot* slot = records_[layer][expert].slot;
  return slot != nullptr ? slot->views : weights_.layers[layer].experts[expert];
}

void DiskExperts::Request(Index layer, ExpertList experts) {
  Release(issued_);
  for (Index place = issued_; place < std::ssize(request_); ++place) {
    Requested(place).awaited = false;
  }
  if (layer <= layer_) BeginStep();

  layer_ = layer;
  request_.assign(experts.begin(), experts.end());
  released_ = handed_ = issued_ = 0;
  for (Index place = 0; place < std::ssize(request_); ++place) {
    Requested(place).awaited = Requested(place).used_in_step = true;
  }
  Issue();
}

Result<Index> DiskExperts::Next(Index most) {
  Release(handed_);
  Issue();
  KIMI_RETURN_IF_ERROR(reader_.Wait(Requested(handed_).slot->job).status());

  // Unless all reads have begun, half of the pinned slots stay with the drive.
  const Index pinned = issued_ - handed_;
  most = std::min(most, issued_ == std::ssize(request_) ? pinned : CeilDiv(pinned, 2));
  Index ready = 1;
  while (ready < most && reader_.Succeeded(Requested(handed_ + ready).slot->job)) ++ready;
  handed_ += ready;
  return ready;
}

void DiskExperts::BeginStep() {
  const float kept = ++steps_ % kAgeingSteps == 0 ? 0.5F : 1;
  for (std::vector<Record>& layer : records_) {
    for (Record& record : layer) {
      record.uses = record.uses * kept + (std::exchange(record.used_in_step, false) ? 1 : 0);
    }
  }
}

void DiskExperts::Issue() {
  for (; issued_ < std::ssize(request_); ++issued_) {
    Record& record = Requested(issued_);
    if (record.slot == nullptr) {
      if (fresh_ == kMostFresh) return;
      const FfnWeights& mapped = weights_.layers[layer_].experts[request_[issued_]];
      const FileImage image(mapped);
      Slot* slot = FindVictim(shelves_.For(image.bytes()));
      if (slot == nullptr) return;
      if (slot->tenant != nullptr) slot->tenant->slot = nullptr;
      slot->tenant = &record;
      slot->fresh = true;
      slot->views = {image.Moved(mapped.gate, slot->memory), image.Moved(mapped.up, slot->memory),
                     image.Moved(mapped.down, slot->memory)};
      record.slot = slot;
      reader_.Read(slot->job, image, slot->memory);
      ++fresh_;
      ++traffic_.read;
      traffic_.bytes_read += image.bytes();
    }
    record.slot->pinned = true;
    record.slot->last_use = ++clock_;
  }
}

DiskExperts::Slot* DiskExperts::FindVictim(Index shelf) {
  const auto worth = [](const Slot& slot) {
    return std::tuple(slot.tenant->awaited, slot.tenant->uses, ~slot.last_use);
  };
  Slot* victim = nullptr;
  for (Slot& slot : slots_[shelf]) {
    if (slot.tenant == nullptr) return &slot;
    if (!slot.pinned && (victim == nullptr || worth(slot) < worth(*victim))) victim = &slot;
  }
  // One that is still to come goes only if nothing else could move.
  return victim != nullptr && victim->tenant->awaited && issued_ > released_ ? nullptr : victim;
}

// After a request that failed, some of these are still being read, and some never were.
void DiskExperts::Release(Index end) {
  for (; released_ < end; ++released_) {
    Record& record = Requested(released_);
    Slot& slot = *record.slot;
    record.awaited = slot.pinned = false;
    if (std::exchange(slot.fresh, false)) --fresh_;
    if (reader_.Wait(slot.job).number != 0) {
      slot.tenant = nullptr;
      record.slot = nullptr;
    }
  }
}

}  // namespace kimi
