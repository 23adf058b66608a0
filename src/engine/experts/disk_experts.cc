#include "engine/experts/disk_experts.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "backend/operations.h"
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
  return slot != nullptr ? slot->views : OwnOrAlike(weights_.layers[layer], expert);
}

void DiskExperts::Request(Index layer, ExpertList experts) {
  Release(issued_);
  for (Index place = issued_; place < std::ssize(request_); ++place) {
    Requested(place).awaited = false;
  }
  JudgeGuesses(layer, experts);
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
    // A guess may have failed long ago.
    if (record.slot != nullptr && reader_.Failed(record.slot->job)) Settle(*record.slot);
    if (record.slot == nullptr) {
      if (fresh_ < kMostFresh) BeginRead(layer_, request_[issued_]);
      if (record.slot == nullptr) return;
      record.slot->fresh = true;
      ++fresh_;
    }
    record.slot->pinned = true;
    record.slot->last_use = ++clock_;
    if (const Index bytes = std::exchange(record.slot->uncounted, 0); bytes > 0) {
      ++traffic_.read;
      traffic_.bytes_read += bytes;
    }
  }
}

// Does nothing if no slot can be had.
void DiskExperts::BeginRead(Index layer, Index expert) {
  const FfnWeights& mapped = weights_.layers[layer].experts[expert];
  const FileImage image(mapped);
  Slot* slot = FindVictim(shelves_.For(image.bytes()));
  if (slot == nullptr) return;
  Settle(*slot);
  if (slot->tenant != nullptr) slot->tenant->slot = nullptr;
  slot->tenant = &records_[layer][expert];
  slot->tenant->slot = slot;
  slot->uncounted = image.bytes();
  slot->views = {image.Moved(mapped.gate, slot->memory), image.Moved(mapped.up, slot->memory),
                 image.Moved(mapped.down, slot->memory)};
  reader_.Read(slot->job, image, slot->memory);
}

void DiskExperts::Forecast(ExpertList experts) {
  for (const std::int32_t expert : experts) {
    if (expert == kNoExpert) continue;
    Record& record = records_[layer_ + 1][expert];
    if (record.slot != nullptr || guesses_.size() == kGuesses) continue;
    guesses_.push_back(&record);
    record.awaited = true;
    if (accuracy_ > 0.5F && issued_ == std::ssize(request_)) BeginRead(layer_ + 1, expert);
  }
}

// A guess that is not read counts too, so that reading can resume.
void DiskExperts::JudgeGuesses(Index layer, ExpertList experts) {
  for (Record* guess : guesses_) {
    const bool right = std::ranges::any_of(
        experts, [&](Index expert) { return &records_[layer][expert] == guess; });
    accuracy_ += ((right ? 1.0F : 0.0F) - accuracy_) / 64;
    guess->awaited = false;
  }
  guesses_.clear();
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
    Settle(slot);
  }
}

// Waits for any read into it, and empties it if that failed.
void DiskExperts::Settle(Slot& slot) {
  if (slot.tenant == nullptr || reader_.Wait(slot.job).number == 0) return;
  std::exchange(slot.tenant, nullptr)->slot = nullptr;
}

}  // namespace kimi
