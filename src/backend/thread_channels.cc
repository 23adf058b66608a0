#include "backend/thread_channels.h"

#include <atomic>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include "base/errors.h"
#include "base/first_failure.h"

namespace kimi {
namespace {

// The ranks of a step arrive within this of each other, and waking a thread would take longer.
constexpr std::chrono::milliseconds kSpin{2};
constexpr int kPieces = 16;

// Where some of the ranks meet.
struct Table {
  explicit Table(int seats) : offers(seats) {}

  std::vector<const void*> offers;
  int arrived = 0;
  std::atomic<std::uint64_t> rounds = 0;
};

class Hall {
 public:
  Hall(int width, int stages, Patience patience) : everyone(width * stages), patience_(patience) {
    for (int stage = 0; stage < stages; ++stage) of_stage.emplace_back(width);
    for (int rank = 0; rank < width * stages; ++rank) of_sender.emplace_back(2);
  }

  // Once all have made an offer, calls `use` with them. They stay valid until all have done so.
  template <typename Use>
  void Meet(int rank, Table& table, int seat, const void* offer, const Use& use) {
    if (failure_.happened()) return;
    table.offers[seat] = offer;
    if (!Await(table, /*may_leave=*/true, /*timed=*/rank == 0)) return;
    use(std::span<const void* const>(table.offers));
    Await(table, /*may_leave=*/false, /*timed=*/false);
  }

  void Fail(int rank, const Status& why) noexcept {
    const std::lock_guard lock(mutex_);
    FailLocked([&] { return Status(why.code(), fmt::format("rank {}: {}", rank, why.message())); });
  }

  Status status() const { return failure_.status(); }

  Table everyone;
  std::deque<Table> of_stage;
  std::deque<Table> of_sender;

 private:
  bool Await(Table& table, bool may_leave, bool timed) {
    std::unique_lock lock(mutex_);
    if (may_leave && failure_.happened()) return false;
    const std::uint64_t round = table.rounds;
    if (++table.arrived == std::ssize(table.offers)) {
      table.arrived = 0;
      ++table.rounds;
      changed_.notify_all();
      return true;
    }
    lock.unlock();
    const auto passed = [&] { return table.rounds != round; };
    for (const auto end = std::chrono::steady_clock::now() + kSpin;
         std::chrono::steady_clock::now() < end; std::this_thread::yield()) {
      if (passed()) return true;
    }
    lock.lock();
    const auto over = [&] { return passed() || (may_leave && failure_.happened()); };
    if (timed) {
      // In pieces, so that the time for which the whole process is stopped counts as only one.
      for (int piece = 0; piece < kPieces && !over(); ++piece)
        changed_.wait_for(lock, patience_ / kPieces, over);
      if (!over()) {
        FailLocked([&] {
          return DeviceFailure(
              "another rank did not answer within {} s; it hangs, or else needs a longer rank "
              "timeout",
              patience_.count());
        });
      }
    }
    changed_.wait(lock, over);
    return passed();
  }

  template <typename Why>
  void FailLocked(const Why& why) noexcept {
    failure_.Record(why);
    changed_.notify_all();
  }

  Patience patience_;
  std::mutex mutex_;
  std::condition_variable changed_;
  FirstFailure failure_;
};

class ThreadCommunicator final : public HostCommunicator {
 public:
  ThreadCommunicator(Hall& hall, const Grid& grid)
      : hall_(hall), stage_(hall.of_stage[grid.stage()]), grid_(grid) {}

  // Each rank adds up its own stretch of the values, and hands it to all.
  void Sum(const SumArgs& args) override {
    hall_.Meet(grid_.rank, stage_, grid_.place(), &args, [&](std::span<const void* const> all) {
      for (std::size_t i = 0; i < args.blocks.size(); ++i) {
        const Index first = args.blocks[i].size() * grid_.place() / grid_.width;
        const Index count = args.blocks[i].size() * (grid_.place() + 1) / grid_.width - first;
        const auto values = [&](const void* offer) {
          return static_cast<const SumArgs*>(offer)->blocks[i].data + first;
        };
        float* sums = values(all[0]);
        for (const void* other : all.subspan(1)) {
          std::transform(sums, sums + count, values(other), sums, std::plus());
        }
        for (const void* other : all.subspan(1)) std::copy_n(sums, count, values(other));
      }
    });
  }

  void Join(const JoinArgs& args) override {
    hall_.Meet(grid_.rank, stage_, grid_.place(), args.part.data,
               [&](std::span<const void* const> all) {
                 float* out = args.out;
                 for (Index at = 0; at < args.part.size(); at += args.part.width) {
                   for (const void* part : all) {
                     out = std::copy_n(static_cast<const float*>(part) + at, args.part.width, out);
                   }
                 }
               });
  }

  void Send(const Block& block) override {
    hall_.Meet(grid_.rank, hall_.of_sender[grid_.rank], 0, block.data, [](auto /*both*/) {});
  }

  void Receive(const Block& block) override {
    hall_.Meet(grid_.rank, hall_.of_sender[grid_.previous()], 1, nullptr, [&](auto both) {
      std::copy_n(static_cast<const float*>(both[0]), block.size(), block.data);
    });
  }

  Status status() const override { return hall_.status(); }

 private:
  Hall& hall_;
  Table& stage_;
  Grid grid_;
};

class ThreadChannel final : public HostChannel {
 public:
  ThreadChannel(std::shared_ptr<Hall> hall, int rank) : hall_(std::move(hall)), rank_(rank) {}

  int rank() const override { return rank_; }
  int size() const override { return static_cast<int>(hall_->everyone.offers.size()); }

  Status Broadcast(std::span<std::byte> bytes, int root) override {
    return Meet(bytes.data(), [&](std::span<const void* const> offers) {
      if (rank_ == root) return;
      std::copy_n(static_cast<const std::byte*>(offers[root]), bytes.size(), bytes.data());
    });
  }

  Status Gather(std::span<const std::byte> own, std::span<std::byte> all) override {
    return Meet(own.data(), [&](std::span<const void* const> offers) {
      std::byte* out = all.data();
      for (const void* offer : offers) {
        out = std::copy_n(static_cast<const std::byte*>(offer), own.size(), out);
      }
    });
  }

  void Abandon(const Status& why) noexcept override { hall_->Fail(rank_, why); }
  Status status() const override { return hall_->status(); }

  Result<std::unique_ptr<Communicator>> Connect(const Grid& grid) override {
    return std::unique_ptr<Communicator>(std::make_unique<ThreadCommunicator>(*hall_, grid));
  }

 private:
  // A message that has arrived is good, even if its sender has failed since.
  template <typename Use>
  Status Meet(const void* offer, const Use& use) {
    bool met = false;
    hall_->Meet(rank_, hall_->everyone, rank_, offer,
                [&](auto offers) { use(offers), met = true; });
    return met ? Status() : status();
  }

  std::shared_ptr<Hall> hall_;
  int rank_;
};

}  // namespace

std::vector<std::unique_ptr<HostChannel>> CreateThreadChannels(int width, int stages,
                                                               Patience patience) {
  const auto hall = std::make_shared<Hall>(width, stages, patience);
  std::vector<std::unique_ptr<HostChannel>> channels(Index{width} * stages);
  for (int rank = 0; rank < width * stages; ++rank) {
    channels[rank] = std::make_unique<ThreadChannel>(hall, rank);
  }
  return channels;
}

}  // namespace kimi
