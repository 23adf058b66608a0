#include "backend/cpu/cpu_backend.h"

#include <algorithm>

#include "backend/cpu/attention.h"
#include "backend/cpu/feed_forward.h"
#include "backend/cpu/router.h"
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
    KIMI_RETURN_IF_ERROR(team_.Reserve({
        .rows = max_rows,
        .cols = std::max({spec.hidden_size, mla.query_rank, mla.heads * mla.value_dim}),
        .kernel_bytes = AttentionScratchBytes(mla.latent_dim + mla.rope_dim),
        .driver_bytes = std::max(Attention::DriverBytes(mla), Router::DriverBytes(spec.moe)),
    }));
    KIMI_RETURN_IF_ERROR(attention_.Reserve(mla));
    KIMI_RETURN_IF_ERROR(router_.Reserve(spec.moe, max_rows));
    return feed_forward_.Reserve(spec, max_rows);
  }

  void Embed(const EmbedArgs& args) override {
    const Index width = args.table.cols;
    team_.ForEach(args.rows, [&](Index row, const Scratch&) {
      team_.kernels().decode(args.table, args.tokens[row], 0, width, args.out + row * width);
    });
  }

  void RmsNorm(const RmsNormArgs& args) override {
    team_.ForEach(args.rows, [&](Index row, const Scratch&) {
      const Index offset = row * args.weight.cols;
      team_.kernels().rms_norm(args.weight, args.epsilon, args.x + offset, args.out + offset);
    });
  }

  void Linear(const LinearArgs& args) override { team_.Multiply(args, team_.FormFor(args.weight)); }
  void MlaAppend(const MlaAppendArgs& args) override { attention_.Append(args); }
  void MlaAttend(const MlaAttendArgs& args) override { attention_.Attend(args); }
  void Ffn(const FfnArgs& args) override { feed_forward_.Dense(args); }
  void Route(const RouteArgs& args) override { router_.Route(args); }
  void GroupedExperts(const GroupedExpertsArgs& args) override { feed_forward_.Routed(args); }

 private:
  Team team_;
  Attention attention_{team_};
  Router router_{team_};
  FeedForward feed_forward_{team_};
};

}  // namespace
}  // namespace cpu

Result<std::unique_ptr<Backend>> CreateCpuBackend(const CpuOptions& options) {
  KIMI_ASSIGN_OR_RETURN(const cpu::Kernels* kernels, cpu::KernelsFor(options.instruction_set));
  KIMI_ASSIGN_OR_RETURN(auto pool, ThreadPool::Create(options.threads));
  return std::unique_ptr<Backend>(
      std::make_unique<cpu::CpuBackend>(std::move(pool), *kernels, options.precision));
}

}  // namespace kimi
