#include "engine/experts/hybrid_runner.h"

#include <absl/cleanup/cleanup.h>

#include <algorithm>

#include "base/status.h"

namespace kimi {

HybridRunner::HybridRunner(HybridLayout layout, Backend& gpu, Backend& cpu, ThreadPool& pool,
                           HostExperts& experts, ExpertTraffic& traffic)
    : layout_(std::move(layout)),
      gpu_(gpu),
      link_(*gpu.host_link()),
      cpu_(cpu),
      pool_(pool),
      experts_(experts),
      traffic_(traffic),
      host_(cpu, experts, layout_.moe, layout_.max_rows) {
  promotions_.reserve(layout_.moe.experts);
  kept_.reserve(layout_.moe.experts);
  request_.reserve(layout_.moe.experts);
}

Status HybridRunner::Reserve() {
  KIMI_RETURN_IF_ERROR(cpu_.Reserve(layout_.HostSpec(), layout_.max_rows));
  KIMI_RETURN_IF_ERROR(link_.Open([this](Index tasks, const std::function<void(Index)>& body) {
    pool_.Run(tasks, [&](Index task, Index /*thread*/) { body(task); });
  }));
  for (Index layer = 0; layer < std::ssize(layout_.slot_bytes); ++layer) {
    const Index bytes = layout_.slot_bytes[layer];
    hot_.emplace_back(layout_.moe.experts, layout_.hot_slots);
    hot_memory_.emplace_back();
    if (bytes == 0) continue;
    KIMI_RETURN_IF_ERROR(link_.ExpectExperts(experts_, layer));
    KIMI_ASSIGN_OR_RETURN(hot_memory_.back(),
                          gpu_.Allocate(layout_.hot_slots * bytes, "the most used experts"));
  }
  return Allocate();
}

Status HybridRunner::Allocate() {
  constexpr std::string_view kPurpose = "sharing experts with the CPU";
  const Index rows = layout_.RowsBytes();
  const Index routing = layout_.RoutingBytes();
  for (Buffer& wave : wave_memory_) {
    KIMI_ASSIGN_OR_RETURN(wave, gpu_.Allocate(layout_.WaveBytes(), "streaming experts"));
  }
  KIMI_ASSIGN_OR_RETURN(gpu_routing_, gpu_.Allocate(routing, kPurpose));
  KIMI_ASSIGN_OR_RETURN(gpu_sums_, gpu_.Allocate(rows, kPurpose));
  KIMI_ASSIGN_OR_RETURN(inputs_, link_.AllocatePinned(rows, kPurpose));
  KIMI_ASSIGN_OR_RETURN(sums_, link_.AllocatePinned(rows, kPurpose));
  KIMI_ASSIGN_OR_RETURN(chosen_, link_.AllocatePinned(routing, kPurpose));
  KIMI_ASSIGN_OR_RETURN(shares_, link_.AllocatePinned(routing, kPurpose));
  KIMI_ASSIGN_OR_RETURN(wave_routings_, link_.AllocatePinned(layout_.Waves() * routing, kPurpose));
  if (layout_.calibrates) {
    KIMI_ASSIGN_OR_RETURN(units_, link_.AllocatePinned(layout_.TallyBytes(), kPurpose));
  }
  return {};
}

Status HybridRunner::Start(const GroupedExpertsArgs& args) {
  const Index choices = args.rows * args.spec.experts_per_token;
  gpu_.Download(chosen_.as<void>(), args.routing.experts, BytesOf<std::int32_t>(choices));
  gpu_.Download(shares_.as<void>(), args.routing.weights, BytesOf<float>(choices));
  gpu_.Download(inputs_.as<void>(), args.x, BytesOf<float>(args.rows * layout_.width));
  KIMI_RETURN_IF_ERROR(gpu_.Fence());
  host_.choices().Read(ExpertList(chosen_.as<std::int32_t>(), choices));
  Sort(args.layer, args.rows);
  experts_.Request(args.layer, request_);
  return {};
}

void HybridRunner::Sort(Index layer, Index rows) {
  const Choices& choices = host_.choices();
  hot_[layer].Review(choices, rows, promotions_);
  request_.clear();
  for (const HotExperts::Promotion& promotion : promotions_) request_.push_back(promotion.expert);
  const ExpertList promoted = request_;

  kept_.clear();
  streamed_ = 0;
  for (const std::int32_t expert : choices.used()) {
    if (hot_[layer].Holds(expert) || std::ranges::count(promoted, expert) > 0) {
      kept_.push_back(expert);
    } else if (choices.rows(expert) >= layout_.stream_rows) {
      request_.insert(request_.begin() + std::ssize(promoted) + streamed_++, expert);
    } else {
      request_.push_back(expert);
    }
  }
  traffic_.on_gpu += kept_.size();
  traffic_.streamed += streamed_;
  traffic_.on_cpu += request_.size() - promoted.size() - streamed_;
}

Status HybridRunner::Finish(const GroupedExpertsArgs& args, const ExpertSums& units) {
  const Index layer = args.layer;
  const Index slot_bytes = layout_.slot_bytes[layer];
  const ExpertList promoted = ExpertList(request_).first(promotions_.size());
  ExpertList streamed = ExpertList(request_).subspan(promoted.size(), streamed_);
  const ExpertList left = ExpertList(request_).subspan(promoted.size() + streamed.size());
  if (units.sums != nullptr && !left.empty()) {
    gpu_.Download(units_.as<void>(), units.sums,
                  BytesOf<double>(units.count * args.spec.expert_width));
    KIMI_RETURN_IF_ERROR(gpu_.Fence());
  }
  GroupedExpertsArgs next = args;
  waves_ = 0;
  if (host_.choices().used().empty())
    gpu_.GroupedExperts(args);  // It may have to clear its output.

  KIMI_RETURN_IF_ERROR(Deliver(layer, promoted, [&](Index i) {
    return hot_memory_[layer].as<std::byte>() + promotions_[i].slot * slot_bytes;
  }));
  for (const HotExperts::Promotion& promotion : promotions_) hot_[layer].Fill(promotion);
  RunOnGpu(next, units, kept_);

  while (!streamed.empty()) {
    const ExpertList wave = streamed.first(std::min(std::ssize(streamed), layout_.WaveExperts()));
    auto* memory = wave_memory_[waves_ % 2].as<std::byte>();
    KIMI_RETURN_IF_ERROR(Deliver(layer, wave, [&](Index i) { return memory + i * slot_bytes; }));
    RunOnGpu(next, units, wave);
    streamed = streamed.subspan(wave.size());
  }
  link_.Launch();
  return left.empty() ? Status() : RunOnCpu(next, units, left);
}

Status HybridRunner::Deliver(Index layer, ExpertList experts,
                             absl::FunctionRef<std::byte*(Index)> place) {
  if (experts.empty()) return {};
  link_.BeginDelivery();
  const absl::Cleanup end = [&] { link_.EndDelivery(); };
  for (Index i = 0; i < std::ssize(experts); ++i) {
    KIMI_RETURN_IF_ERROR(experts_.Next(1).status());
    link_.Send(layer, experts[i], experts_.Expert(layer, experts[i]), place(i));
  }
  return {};
}

void HybridRunner::RunOnGpu(GroupedExpertsArgs& args, const ExpertSums& units, ExpertList experts) {
  if (experts.empty()) return;
  auto* routing = reinterpret_cast<std::int32_t*>(wave_routings_.as<std::byte>() +
                                                  waves_++ * layout_.RoutingBytes());
  host_.choices().Keep(experts, routing);
  args.routing.experts = gpu_routing_.as<std::int32_t>();
  gpu_.Upload(args.routing.experts, routing,
              BytesOf<std::int32_t>(args.rows * args.spec.experts_per_token));
  RunExperts(gpu_, args, units);
  args.accumulate = true;
}

Status HybridRunner::RunOnCpu(const GroupedExpertsArgs& args, const ExpertSums& units,
                              ExpertList experts) {
  GroupedExpertsArgs on_host = args;
  on_host.routing.weights = shares_.as<float>();
  on_host.x = inputs_.as<float>();
  on_host.out = sums_.as<float>();
  on_host.accumulate = false;
  const ExpertSums host_units{units_.as<double>(), units.first, units.count};
  KIMI_RETURN_IF_ERROR(host_.Compute(on_host, host_units, experts));
  if (const Index width = args.spec.expert_width; units.sums != nullptr) {
    for (const std::int32_t expert : experts) {
      gpu_.Upload(units.Of(expert, width), host_units.Of(expert, width), BytesOf<double>(width));
    }
  }

  float* sums = args.accumulate ? gpu_sums_.as<float>() : args.out;
  gpu_.Upload(sums, on_host.out, BytesOf<float>(args.rows * layout_.width));
  if (args.accumulate) link_.Add(sums, args.rows, layout_.width, args.out);
  return {};
}

}  // namespace kimi
