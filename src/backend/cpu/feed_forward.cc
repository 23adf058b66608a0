#include "backend/cpu/feed_forward.h"

#include <algorithm>
#include <numeric>

#include "base/errors.h"

namespace kimi::cpu {

Status FeedForward::Reserve(const ModelSpec& spec, Index max_rows) {
  const Index choices = max_rows * std::max<Index>(spec.moe.experts_per_token, 1);
  const Index hidden_bytes =
      std::max(choices * StagedRowBytes(spec.moe.expert_width),
               max_rows * StagedRowBytes(std::max(spec.dense_width, spec.moe.shared_width)));
  groups_.reserve(spec.moe.experts + 1);
  cursors_.resize(spec.moe.experts);
  KIMI_ASSIGN_OR_RETURN(sources_, AllocateHost(BytesOf<std::int32_t>(choices), "expert groups"));
  KIMI_ASSIGN_OR_RETURN(shares_, AllocateHost(BytesOf<float>(choices), "expert groups"));
  KIMI_ASSIGN_OR_RETURN(hidden_, AllocateHost(hidden_bytes, "feed-forward activations"));
  return {};
}

void FeedForward::Dense(const FfnArgs& args) {
  groups_.assign(1, {&args.weights, 0, args.rows});
  std::iota(sources_.as<std::int32_t>(), sources_.as<std::int32_t>() + args.rows, 0);
  std::fill_n(shares_.as<float>(), args.rows, 1.0F);
  Run(args.x, args.rows, args.out);
}

void FeedForward::Routed(const GroupedExpertsArgs& args) {
  // A counting sort of the choices by expert.
  const Index choices = args.rows * args.spec.experts_per_token;
  std::ranges::fill(cursors_, 0);
  for (Index choice = 0; choice < choices; ++choice) ++cursors_[args.routing.experts[choice]];
  groups_.clear();
  Index next = 0;
  for (Index expert = 0; expert < args.spec.experts; ++expert) {
    const Index count = std::exchange(cursors_[expert], next);
    if (count > 0) groups_.push_back({&args.store->Expert(args.layer, expert), next, count});
    next += count;
  }
  for (Index choice = 0; choice < choices; ++choice) {
    const Index slot = cursors_[args.routing.experts[choice]]++;
    sources_.as<std::int32_t>()[slot] =
        static_cast<std::int32_t>(choice / args.spec.experts_per_token);
    shares_.as<float>()[slot] = args.routing.weights[choice];
  }
  Run(args.x, args.rows, args.out);
}

void FeedForward::Run(const float* x, Index rows, float* out) {
  const Index hidden = groups_.front().weights->gate.cols;
  const Index width = groups_.front().weights->gate.rows;
  FormSet forms;
  for (const Group& group : groups_) {
    forms.Add(team_.FormFor(group.weights->gate));
    forms.Add(team_.FormFor(group.weights->up));
  }
  const StagedInputs inputs = team_.StageInputs(x, rows, hidden, forms);

  // The groups' widths are laid end to end, so a range may cover several.
  const Index padded = RoundUp(width, kTileCols);
  const auto activate = [&](Index begin, Index end, const Scratch& scratch) {
    for (Index start = begin / padded * padded; start < end; start += padded) {
      Activate(groups_[start / padded], inputs, std::max<Index>(begin - start, 0),
               std::min(end - start, width), scratch);
    }
  };
  team_.ForEachRange(std::ssize(groups_) * padded, kTileCols, activate);
  team_.ForEachRange(hidden, kTileCols, [&](Index begin, Index end, const Scratch& scratch) {
    for (const Group& group : groups_) Project(group, begin, end, out, scratch);
  });
}

void FeedForward::Activate(const Group& group, const StagedInputs& x, Index begin, Index end,
                           const Scratch& scratch) const {
  const Kernels& kernels = team_.kernels();
  const auto& [gate, up, down] = *group.weights;
  const auto inputs_for = [&](const Matrix& weights) {
    Inputs inputs = x.In(team_.FormFor(weights));
    inputs.count = group.count;
    inputs.indices = sources_.as<std::int32_t>() + group.first;
    return inputs;
  };
  const Inputs gate_inputs = inputs_for(gate);
  const Inputs up_inputs = inputs_for(up);
  const Form form = team_.FormFor(down);
  const Index row_bytes = StagedRowBytes(down.cols);

  for (Index first = begin; first < end; first += kTileCols) {
    const Index count = std::min(kTileCols, end - first);
    kernels.multiply({gate, first, count, gate_inputs, scratch.tile, scratch.kernel});
    kernels.multiply({up, first, count, up_inputs, scratch.second_tile, scratch.kernel});
    kernels.swiglu(scratch.tile, scratch.second_tile, group.count * kTileCols);
    for (Index i = 0; i < group.count; ++i) {
      kernels.stage(form, scratch.tile + i * kTileCols, first, count, down.cols,
                    hidden_.as<char>() + (group.first + i) * row_bytes);
    }
  }
}

void FeedForward::Project(const Group& group, Index begin, Index end, float* out,
                          const Scratch& scratch) const {
  const Kernels& kernels = team_.kernels();
  const Matrix& down = group.weights->down;
  const Index row_bytes = StagedRowBytes(down.cols);
  const Inputs inputs{team_.FormFor(down), hidden_.as<char>() + group.first * row_bytes, row_bytes,
                      group.count};
  const std::int32_t* sources = sources_.as<std::int32_t>() + group.first;
  const float* shares = shares_.as<float>() + group.first;

  for (Index first = begin; first < end; first += kTileCols) {
    const Index count = std::min(kTileCols, end - first);
    kernels.multiply({down, first, count, inputs, scratch.tile, scratch.kernel});
    for (Index i = 0; i < group.count; ++i) {
      kernels.add_scaled(out + sources[i] * down.rows + first, shares[i],
                         scratch.tile + i * kTileCols, count);
    }
  }
}

}  // namespace kimi::cpu
