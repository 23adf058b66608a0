#include "backend/cpu/feed_forward.h"

#include <algorithm>

#include "backend/cpu/linear.h"
#include "backend/cpu/squares.h"
#include "base/errors.h"

namespace kimi::cpu {
namespace {

// Reading and unpacking a weight costs about as much as multiplying it by this many rows.
constexpr Index kUnpackWork = 6;

Index HiddenBytes(Index width) { return StagedRowBytes(Form::kFloat, width); }

}  // namespace

Status FeedForward::Reserve(const ModelSpec& spec, Index max_rows) {
  const Index choices = max_rows * std::max<Index>(spec.moe.experts_per_token, 1);
  const Index bytes =
      std::max(choices * HiddenBytes(spec.moe.expert_width),
               max_rows * HiddenBytes(std::max(spec.dense_width, spec.moe.shared_width)));
  groups_.reserve(spec.moe.experts + max_rows / kManyInputs + 1);
  KIMI_ASSIGN_OR_RETURN(hidden_, team_.Allocate(bytes, "feed-forward activations"));
  return sorted_.Reserve(spec.moe, max_rows);
}

void FeedForward::Dense(const FfnArgs& args, double* units) {
  groups_.clear();
  const Index slices = InputSlices(team_, args.weights.gate, args.rows);
  for (Index i = 0; i < slices; ++i) {
    const InputSlice slice(args.rows, i, slices);
    groups_.push_back({&args.weights, slice.first, slice.count});
  }
  Activate(args.activation, args.x, args.rows, nullptr);
  if (const Index width = args.weights.down.cols; units != nullptr) {
    AddSquares(team_, Unrounded(width, 0, args.rows), width, units);
  }
  RoundHidden();
  Multiply(team_, args.weights.down, Hidden({&args.weights, 0, args.rows}), args.out,
           /*accumulate=*/true);
}

void FeedForward::Routed(const GroupedExpertsArgs& args, const ExpertSums& units) {
  sorted_.Sort(args.spec, args.routing, args.rows);
  groups_.clear();
  for (Index expert = 0; expert < args.spec.experts; ++expert) {
    if (const Index count = sorted_.count(expert); count > 0) {
      groups_.push_back({&args.store->Expert(args.layer, expert), sorted_.first(expert), count});
    }
  }
  if (!groups_.empty()) {
    Activate(args.activation, args.x, args.rows, sorted_.rows());
    const Index width = groups_.front().weights->down.cols;
    const auto rows_of = [&](Index expert) {
      return Unrounded(width, sorted_.first(expert), sorted_.count(expert));
    };
    if (units.sums != nullptr) AddSquares(team_, rows_of, width, units);
    RoundHidden();
  }

  const Matrix& shape =
      (groups_.empty() ? args.store->Expert(args.layer, 0) : *groups_.front().weights).down;
  team_.ForEachNodeRange(
      NodeRows::Most(shape.rows, team_.nodes()), std::min(RowStep(shape, args.rows), kWidestPanel),
      [&](Index node, Index begin, Index end, const Scratch& scratch) {
        const NodeRows own(shape.rows, node, team_.nodes());
        SumRange(args, shape.rows, own.begin + begin, std::min(own.begin + end, own.end), scratch);
      });
}

void FeedForward::TallyChoices(const TallyChoicesArgs& args) {
  sorted_.Sort(args.spec, args.routing, args.rows);
  const auto rows_of = [&](Index expert) {
    return Inputs{Form::kFloat, args.x, BytesOf<float>(args.width), sorted_.count(expert),
                  sorted_.rows() + sorted_.first(expert)};
  };
  AddSquares(team_, rows_of, args.width, args.experts);
  for (Index i = 0; i < args.experts.count; ++i) {
    args.counts[i] += static_cast<double>(sorted_.count(args.experts.first + i));
  }
}

void FeedForward::SumRange(const GroupedExpertsArgs& args, Index width, Index begin, Index end,
                           const Scratch& scratch) const {
  if (begin >= end) return;
  for (Index row = 0; row < args.rows && !args.accumulate; ++row) {
    std::fill_n(args.out + row * width + begin, end - begin, 0.0F);
  }
  for (const Group& group : groups_) {
    const bool last = &group == &groups_.back();
    MultiplyRows(team_.kernels(), group.weights->down, begin, end, Hidden(group),
                 {.out = args.out,
                  .out_stride = width,
                  .accumulate = true,
                  .indices = sorted_.rows() + group.first,
                  .factors = sorted_.shares() + group.first},
                 last ? nullptr : (&group)[1].weights->down.Row(begin), scratch);
  }
}

void FeedForward::Activate(const Activation& activation, const float* x, Index rows,
                           const std::int32_t* sources) {
  const Matrix& shape = groups_.front().weights->gate;
  const Index step = RowStep(shape, rows);
  const Index steps = CeilDiv(NodeRows::Most(shape.rows, team_.nodes()), step);
  FormSet forms;
  Index work = 0;
  Index least = rows;
  for (Group& group : groups_) {
    forms.Add(team_.FormFor(group.weights->gate, group.count));
    forms.Add(team_.FormFor(group.weights->up, group.count));
    group.work_begin = work;
    work += steps * (group.count + kUnpackWork);
    least = std::min(least, group.count);
  }
  staging_.Stage(x, rows, shape.cols, forms);

  // A range takes the steps that start in it.
  team_.ForEachNodeRange(
      work, least + kUnpackWork, [&](Index node, Index begin, Index end, const Scratch& scratch) {
        const NodeRows own(shape.rows, node, team_.nodes());
        auto group = std::ranges::upper_bound(groups_, begin, {}, &Group::work_begin) - 1;
        for (; group != groups_.end() && group->work_begin < end; ++group) {
          const auto row_at = [&](Index point) {
            const Index done = std::max<Index>(point - group->work_begin, 0);
            return std::min(own.begin + CeilDiv(done, group->count + kUnpackWork) * step, own.end);
          };
          const bool more = group + 1 != groups_.end() && group[1].work_begin < end;
          ActivateRange(activation, *group, sources, row_at(begin), row_at(end),
                        more ? group[1].weights->gate.Row(own.begin) : nullptr, scratch);
        }
      });
}

void FeedForward::ActivateRange(const Activation& activation, const Group& group,
                                const std::int32_t* sources, Index begin, Index end,
                                const std::uint8_t* upcoming, const Scratch& scratch) const {
  const Kernels& kernels = team_.kernels();
  const auto& [gate, up, down] = *group.weights;
  const auto inputs_for = [&](const Matrix& weights) {
    Inputs inputs = staging_.In(team_.FormFor(weights, group.count));
    inputs.indices = sources;
    return inputs.Slice(group.first, group.count);
  };
  const Inputs gate_inputs = inputs_for(gate);
  const Inputs up_inputs = inputs_for(up);
  const Index stride = HiddenBytes(gate.rows) / BytesOf<float>(1);

  for (Index first = begin; first < end; first += kTileCols) {
    const Index count = std::min(kTileCols, end - first);
    const std::uint8_t* next = first + count < end ? gate.Row(first + count) : upcoming;
    kernels.multiply(
        {gate, first, count, gate_inputs, up.Row(first), scratch.tile, scratch.kernel});
    kernels.multiply({up, first, count, up_inputs, next, scratch.second_tile, scratch.kernel});
    kernels.activate(activation, scratch.tile, scratch.second_tile, group.count, count);
    kernels.write_tile({scratch.tile, group.count, count,
                        hidden_.as<float>() + group.first * stride + first, stride});
  }
}

void FeedForward::RoundHidden() {
  const Index width = groups_.front().weights->gate.rows;
  team_.ForEachRow(
      groups_.back().first + groups_.back().count, width, [&](Index row, const Scratch&) {
        const Group& group = std::ranges::upper_bound(groups_, row, {}, &Group::first)[-1];
        char* values = hidden_.as<char>() + row * HiddenBytes(width);
        team_.kernels().stage(Hidden(group).form, reinterpret_cast<float*>(values), width, values);
      });
}

Inputs FeedForward::Unrounded(Index width, Index first, Index count) const {
  return Inputs{Form::kFloat, hidden_.as<void>(), HiddenBytes(width)}.Slice(first, count);
}

Inputs FeedForward::Hidden(const Group& group) const {
  const Matrix& down = group.weights->down;
  const Inputs all{team_.FormFor(down, group.count), hidden_.as<void>(), HiddenBytes(down.cols)};
  return all.Slice(group.first, group.count);
}

}  // namespace kimi::cpu
