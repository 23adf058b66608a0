#include "backend/cpu/cpu_backend.h"

#include <algorithm>

#include "backend/cpu/attention.h"
#include "backend/cpu/feed_forward.h"
#include "backend/cpu/linear.h"
#include "backend/cpu/router.h"
#include "backend/cpu/staging.h"
#include "backend/cpu/team.h"
#include "backend/host_backend.h"
#include "base/errors.h"

namespace kimi {
namespace cpu {
namespace {

class CpuBackend final : public HostBackend {
 public:
  CpuBackend(std::unique_ptr<ThreadPool> pool, const Kernels& kernels, Precision precision)
      : team_(std::move(pool), kernels, precision) {}

  Status Reserve(const ModelSpec& spec, Index max_rows) override {
    const MlaSpec& mla = spec.mla;
    Team::Needs needs = Attention::ScratchNeeds(mla, max_rows);
    needs.driver_bytes = std::max(needs.driver_bytes, Router::DriverBytes(spec.moe));
    KIMI_RETURN_IF_ERROR(team_.Reserve(needs));
    KIMI_RETURN_IF_ERROR(staging_.Reserve(
        max_rows, std::max({spec.hidden_size, mla.query_rank, mla.heads * mla.value_dim})));
    KIMI_RETURN_IF_ERROR(attention_.Reserve(mla, max_rows));
    KIMI_RETURN_IF_ERROR(router_.Reserve(spec.moe, max_rows));
    return feed_forward_.Reserve(spec, max_rows);
  }

  // ---- Norms, and the products that may find their output staged.

  void RmsNorm(const RmsNormArgs& args) override { staging_.Norm(args); }
  void Ffn(const FfnArgs& args) override { feed_forward_.Dense(args); }
  void Route(const RouteArgs& args) override { router_.Route(args); }
  void GroupedExperts(const GroupedExpertsArgs& args) override { feed_forward_.Routed(args); }

  void Linear(const LinearArgs& args) override {
    const Form form = team_.FormFor(args.weight, args.rows);
    staging_.Stage(args.x, args.rows, args.weight.cols, FormSet(form));
    Multiply(team_, args.weight, staging_.In(form), args.out, args.accumulate);
  }

  // ---- All else, which may overwrite that output.

  void Upload(void* device, const void* host, Index bytes) override { Copy(device, host, bytes); }
  void Download(void* to, const void* device, Index bytes) override { Copy(to, device, bytes); }

  Status Fence() override {
    staging_.Forget();
    return {};
  }

  void Embed(const EmbedArgs& args) override {
    staging_.Forget();
    const Index width = args.table.cols;
    team_.ForEachRow(args.rows, width, [&](Index row, const Scratch&) {
      team_.kernels().decode(args.table, args.tokens[row], 0, width, args.out + row * width);
    });
  }

  void Gather(const GatherArgs& args) override {
    staging_.Forget();
    team_.ForEachRow(args.rows, args.width, [&](Index row, const Scratch&) {
      std::copy_n(args.x + args.indices[row] * args.width, args.width, args.out + row * args.width);
    });
  }

  void MlaAppend(const MlaAppendArgs& args) override {
    staging_.Forget();
    attention_.Append(args);
  }

  void MlaAttend(const MlaAttendArgs& args) override {
    staging_.Forget();
    attention_.Attend(args);
  }

 private:
  void Copy(void* to, const void* from, Index bytes) {
    constexpr Index kTaskBytes = Index{1} << 20;
    staging_.Forget();
    team_.ForEachRange(bytes, kTaskBytes, [&](Index begin, Index end, const Scratch&) {
      std::copy_n(static_cast<const char*>(from) + begin, end - begin,
                  static_cast<char*>(to) + begin);
    });
  }

  Team team_;
  Staging staging_{team_};
  Attention attention_{team_};
  Router router_{team_, staging_};
  FeedForward feed_forward_{team_, staging_};
};

}  // namespace

Result<std::unique_ptr<Backend>> CreateBackend(const Kernels& kernels, Precision precision,
                                               Index threads) {
  KIMI_ASSIGN_OR_RETURN(auto pool, ThreadPool::Create(threads));
  return std::unique_ptr<Backend>(
      std::make_unique<CpuBackend>(std::move(pool), kernels, precision));
}

}  // namespace cpu

Result<std::unique_ptr<Backend>> CreateCpuBackend(const CpuOptions& options) {
  KIMI_ASSIGN_OR_RETURN(const cpu::Kernels* kernels, cpu::KernelsFor(options.instruction_set));
  return cpu::CreateBackend(*kernels, options.precision, options.threads);
}

}  // namespace kimi
