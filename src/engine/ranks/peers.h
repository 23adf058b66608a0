#pragma once

#include <memory>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

#include "backend/host_channel.h"
#include "base/status.h"
#include "engine/planning/plan.h"
#include "kimi/model.h"

namespace kimi {

Patience PatienceOf(const ModelOptions& options);

// As the text of World::nccl_id.
Result<std::string> CreateNcclId();

// One rank's way to the others. Each call is made by all of them, in the same order.
class Peers {
 public:
  // Checks the options that name the other processes, and meets them. Null if there are none.
  static Result<std::unique_ptr<Peers>> Join(const ModelOptions& options);

  Peers(std::unique_ptr<HostChannel> channel, const ModelOptions& options);

  Channel& channel() { return *channel_; }
  int rank() const { return channel_->rank(); }
  int size() const { return channel_->size(); }
  Patience patience() const { return patience_; }

  // The options as they apply to this rank: NCCL's channel has settled its device.
  ModelOptions Settled(ModelOptions options) const;

  // Gives all the failure of the first rank that has one.
  Status Agree(const Status& own);

  // `all` has room for every rank's.
  template <typename T>
  requires std::is_trivially_copyable_v<T> Status Gather(const T& own, std::span<T> all) {
    return channel_->Gather(std::as_bytes(std::span(&own, 1)), std::as_writable_bytes(all));
  }
  template <typename T>
  Result<std::vector<T>> Gather(const T& own) {
    std::vector<T> all(size());
    KIMI_RETURN_IF_ERROR(Gather(own, std::span(all)));
    return all;
  }

  // The result must not outlive this object or the backend.
  Result<std::unique_ptr<Communicator>> Connect(Backend& backend, const Plan& plan, bool in_graphs);

 private:
  Peers(std::unique_ptr<Channel> channel, Index gpu, const ModelOptions& options);

  HostChannel* host_ = nullptr;  // The channel, unless it is NCCL's,
  Index gpu_ = 0;                // which is on this GPU.
  std::unique_ptr<Channel> channel_;
  Patience patience_;
  std::vector<ErrorCode> codes_;
};

}  // namespace kimi
