#include "engine/planning/accounting.h"

#include <algorithm>

#include "backend/cpu/cpu_backend.h"
#include "backend/cuda_sizes.h"
#include "backend/cuda_vision_sizes.h"
#include "base/status.h"
#include "engine/paged_cache.h"
#include "engine/snapshots.h"
#include "model/decoder.h"
#include "model/draft/draft.h"
#include "model/moonvit.h"

namespace kimi {
namespace {

constexpr Index kMiB = Index{1} << 20;

// The library's code, and what rounding its buffers up to pages adds.
constexpr Index kLibraryBytes = 24 * kMiB;
constexpr Index kStackBytes = kMiB / 4;
constexpr Index kTreeBytesPerPage = 512;

// What stays free on a GPU, for graphs and for kernels that load on first use.
constexpr Index kGpuHeadroomBytes = 128 * kMiB;

// An allowance for NCCL's buffers with those of any peer sums, and what MPI and its buffers take.
constexpr Index kNcclBytes = 1024 * kMiB;
constexpr Index kRankBytes = 32 * kMiB;

class Book {
 public:
  explicit Book(const Plan& plan) : plan_(plan) {}

  void Add(const char* name, Index ram, Index vram = 0, Index disk = 0) {
    if (ram + vram + disk == 0) return;
    ledger_.items.push_back({name, static_cast<std::uint64_t>(ram),
                             static_cast<std::uint64_t>(vram), static_cast<std::uint64_t>(disk)});
    ledger_.ram += ram;
    ledger_.vram += vram;
    ledger_.disk += disk;
  }

  // A GPU gives what is for reuse at once, or has to keep it free.
  void AddOnDevice(const char* name, Index needed, Index for_reuse) {
    if (plan_.on_gpu()) return Add(name, 0, needed + for_reuse);
    Add(name, needed);
    ledger_.reuse += for_reuse;
  }

  Ledger& ledger() { return ledger_; }

 private:
  const Plan& plan_;
  Ledger ledger_;
};

void AddWeights(const Plan& plan, Book& book) {
  const DenseSizes& dense = plan.dense();
  if (plan.on_gpu()) {
    book.Add("dense weights", 0, dense.placed);
  } else if (plan.paged) {
    book.Add("dense weights", dense.rounded + dense.packed, 0, dense.kept);
  } else {
    book.Add("dense weights",
             dense.rounded + dense.packed + (plan.on_disk() ? dense.image : dense.kept));
  }

  const Index stored = plan.model.experts;
  if (plan.experts == ExpertPlace::kGpu)
    return book.Add("routed experts", 0, plan.model.placed_experts);
  const Index hot = plan.hybrid() ? plan.hybrid_layout().HotBytes() : 0;
  const bool mapped = !plan.on_disk() && !plan.paged;
  book.Add("routed experts", mapped ? stored : plan.expert_cache_bytes, hot, mapped ? 0 : stored);
}

void AddSessions(const Plan& plan, Book& book) {
  const Index page = kPageTokens * TokenBytes(plan);
  const Index pages = plan.sessions * CeilDiv(plan.context, kPageTokens);
  book.AddOnDevice("attention cache", pages * page, (plan.cache_pages - pages) * page);
  const Index each = SnapshotPool::SnapshotBytes(plan.spec());
  const Index own = SnapshotPool::kOfOneCall * plan.sessions;
  const Index between_passes = plan.share().grid.stages > 1 ? Decoder::StateBytes(plan.spec()) : 0;
  book.AddOnDevice("session state", own * each + between_passes,
                   (PlannedSnapshots(plan) - own) * each);
}

Status AddScratch(const Plan& plan, Book& book) {
  ModelSpec spec = plan.spec();
  spec.max_context = plan.context;
  KIMI_ASSIGN_OR_RETURN(const Index activations,
                        Decoder::ReservedBytes(spec, plan.step_limits(), plan.share()));
  Index ram = 0;
  Index vram = 0;
  if (plan.on_gpu()) {
    vram = activations + cuda::ScratchBound(spec, plan.step_tokens, plan.precision);
    ram = 2 * cuda::kStageBytes;
  } else {
    KIMI_ASSIGN_OR_RETURN(ram, cpu::ScratchBytes(spec, plan.step_tokens, plan.threads));
    ram += activations;
  }
  if (plan.hybrid()) {
    const HybridLayout layout = plan.hybrid_layout();
    KIMI_ASSIGN_OR_RETURN(const Index kernels,
                          cpu::ScratchBytes(layout.HostSpec(), plan.step_tokens, plan.threads));
    ram += kernels + layout.PinnedBytes() + 2 * cuda::kStageBytes;
    vram += layout.DeviceScratchBytes();
  }
  book.Add("scratch", ram, vram);
  return {};
}

// Its weights and its cache are counted with the target's.
Status AddDraftScratch(const Plan& plan, Book& book) {
  const ModelSpec& spec = plan.spec();
  if (spec.draft.layers.empty()) return {};
  KIMI_ASSIGN_OR_RETURN(const Index activations,
                        Draft::ReservedBytes(spec, plan.step_limits(), plan.share()));
  Index ram = BytesOf<float>(2 * Head::kRows * spec.hidden_size);
  if (plan.drafts.sampling == DraftSampling::kProbabilistic && plan.share().grid.rank == 0) {
    // What each session's drafts were drawn from, and the rows that judging them takes.
    const Index each = BytesOf<float>((spec.most_drafts + 4) * spec.vocab_size);
    ram += plan.sessions * each;
    book.ledger().reuse += std::max<Index>(plan.running_sessions - plan.sessions, 0) * each;
  }
  book.Add("drafting", ram + (plan.on_gpu() ? 0 : activations), plan.on_gpu() ? activations : 0);
  return {};
}

// A tower that was not asked for takes the host's memory only once there is a picture.
Status AddVision(const Plan& plan, Book& book) {
  if (!plan.vision.ok()) return {};
  const VisionPlan& vision = *plan.vision;
  const Index most = vision.largest.patches;
  const Index cols = RoundUp(std::min(most, vision.media.side_limit), kMergeSide);
  const VisionWork work = vision.WorkFor({1, RoundUp(CeilDiv(most, cols), kMergeSide), cols});
  KIMI_ASSIGN_OR_RETURN(const Index activations, MoonVit::ReservedBytes(work));

  Index ram = plan.share().grid.rank == 0 ? plan.encoded_bytes() + plan.pixel_bytes()
                                          : vision.RowBytes(vision.largest.tokens);
  // Orders carry rows, and the pixels for every rank.
  if (const int ranks = plan.share().grid.size(); ranks > 1) {
    ram += vision.RowBytes(plan.batch_tokens()) + ranks * most * vision.spec.patch_values();
  }
  Index vram = 0;
  if (plan.on_gpu()) {
    vram = vision.placed_bytes + activations + cuda::VisionBytes(work, plan.precision);
  } else {
    ram += vision.stored_bytes + activations + cpu::VisionBytes(work, plan.precision, plan.threads);
  }
  book.Add("vision", vision.required ? ram : 0, vram);
  if (!vision.required) book.ledger().reuse += ram;
  return {};
}

// Weights that are rounded, packed or copied pass through memory first, when little else is there
// yet.
void AddLoading(const Plan& plan, Book& book) {
  const Share& share = plan.share();
  const bool whole_matrices = plan.on_gpu() || share.cuts_layers();
  if (!whole_matrices && !plan.rounds) return;
  const Index passing =
      std::min((plan.model.as_stored.held() + plan.model.experts) * share.grid.width,
               kLoadAheadBytes + (whole_matrices ? plan.model.largest_matrix : 0) + 64 * kMiB);
  const Index there = plan.on_gpu() ? 2 * cuda::kStageBytes
                                    : plan.dense().rounded + plan.dense().packed +
                                          (share.cuts_experts() ? plan.model.experts : 0);
  book.Add("loading", std::max<Index>(passing + there - book.ledger().ram, 0));
}

}  // namespace

Index TokenBytes(const Plan& plan) {
  return PagedCache::TokenBytes(PagedCache::LayersOf(plan.spec(), plan.cache_type));
}

Index PlannedSnapshots(const Plan& plan) {
  return SnapshotPool::kOfOneCall * plan.sessions + plan.checkpoints + plan.spare_snapshots;
}

Result<Ledger> Account(const Plan& plan) {
  Book book(plan);
  AddWeights(plan, book);
  AddSessions(plan, book);
  KIMI_RETURN_IF_ERROR(AddScratch(plan, book));
  KIMI_RETURN_IF_ERROR(AddDraftScratch(plan, book));
  KIMI_RETURN_IF_ERROR(AddVision(plan, book));
  if (!plan.share().alone()) book.Add("other ranks", kRankBytes, plan.on_gpu() ? kNcclBytes : 0);
  AddLoading(plan, book);
  book.Add("overhead",
           kLibraryBytes + plan.model.tables + plan.threads * kStackBytes +
               plan.cache_pages * kTreeBytesPerPage,
           plan.on_gpu() ? kGpuHeadroomBytes : 0);
  return std::move(book.ledger());
}

}  // namespace kimi
