// An importance matrix by other means than calibration's: ordinary inference is watched, each
// matrix is known by its bytes, and what arises within an operation is computed from its
// definition.
#pragma once

#include <algorithm>
#include <cmath>
#include <numeric>

#include "backend/cache_rows.h"
#include "checkpoint/importance.h"
#include "engine/engine.h"
#include "engine/watched_backend.h"
#include "support/gguf_writer.h"

namespace kimi::test {

class ImportanceOracle final : public WatchedBackend {
 public:
  ImportanceOracle(std::unique_ptr<Backend> inner, const GgufModel& model, Importance& importance)
      : WatchedBackend(std::move(inner)), model_(model), importance_(importance) {}

  void Linear(const LinearArgs& args) override {
    for (Index row = 0; row < args.rows; ++row) Note(args.weight, args.x + row * args.weight.cols);
    WatchedBackend::Linear(args);
  }

  void Route(const RouteArgs& args) override {
    for (Index row = 0; row < args.rows; ++row) Note(args.router, args.x + row * args.router.cols);
    WatchedBackend::Route(args);
  }

  void Ffn(const FfnArgs& args) override {
    for (Index row = 0; row < args.rows; ++row) NoteFfn(args.weights, args.activation, args.x, row);
    WatchedBackend::Ffn(args);
  }

  void GroupedExperts(const GroupedExpertsArgs& args) override {
    for (Index i = 0; i < args.rows * args.spec.experts_per_token; ++i) {
      NoteFfn(args.store->Expert(args.layer, args.routing.experts[i]), args.activation, args.x,
              i / args.spec.experts_per_token);
    }
    WatchedBackend::GroupedExperts(args);
  }

  void MlaAttend(const MlaAttendArgs& args) override {
    for (Index row = 0; row < args.batch.rows; ++row) {
      for (Index head = 0; head < args.spec.heads; ++head) NoteHead(args, row, head);
    }
    WatchedBackend::MlaAttend(args);
  }

 private:
  static std::vector<float> Times(const Matrix& matrix, const float* x) {
    std::vector<float> weights(matrix.cols);
    std::vector<float> out(matrix.rows);
    for (Index row = 0; row < matrix.rows; ++row) {
      Decode(matrix, row, 0, weights);
      out[row] = std::inner_product(weights.begin(), weights.end(), x, 0.0F);
    }
    return out;
  }

  // Heads lie end to end, with one count for all.
  void Note(const Matrix& matrix, const float* x) {
    const std::string_view bytes(reinterpret_cast<const char*>(matrix.data), matrix.row_bytes);
    auto& [name, offset] = places_[matrix.data];
    for (auto tensor = model_.tensors.begin(); name.empty(); ++tensor) {
      offset = tensor->second.data.find(bytes);
      if (offset != std::string::npos) name = tensor->first;
    }
    const std::size_t size = matrix.rows * matrix.row_bytes;
    const std::size_t parts = model_.tensors.at(name).data.size() / size;
    const std::size_t part = offset / size;
    Importance::Entry& entry = importance_.entries[name];
    entry.sums.resize(parts * matrix.cols);
    entry.counts.resize(name.ends_with("_exps.weight") ? parts : 1);
    for (Index i = 0; i < matrix.cols; ++i) entry.sums[part * matrix.cols + i] += x[i] * x[i];
    if (part < entry.counts.size()) ++entry.counts[part];
  }

  void NoteFfn(const FfnWeights& weights, const Activation& activation, const float* x, Index row) {
    const auto cap = [](float value, float most) {
      return most == 0 ? value : most * std::tanh(value / most);
    };
    x += row * weights.gate.cols;
    const std::vector<float> gates = Times(weights.gate, x);
    std::vector<float> units = Times(weights.up, x);
    for (std::size_t i = 0; i < units.size(); ++i) {
      units[i] = cap(gates[i], activation.gate_cap) / (1 + std::exp(-gates[i])) *
                 cap(units[i], activation.up_cap);
    }
    Note(weights.gate, x);
    Note(weights.up, x);
    Note(weights.down, units.data());
  }

  void NoteHead(const MlaAttendArgs& args, Index row, Index head) {
    const MlaSpec& spec = args.spec;
    const float* query = args.queries + (row * spec.heads + head) * (spec.nope_dim + spec.rope_dim);
    std::vector<float> absorbed = Times(args.key_up.Head(head), query);
    absorbed.insert(absorbed.end(), query + spec.nope_dim, query + spec.nope_dim + spec.rope_dim);
    std::vector<float> mixed(spec.latent_dim);
    float total = 0;
    for (Index position = 0; position <= args.batch.positions[row]; ++position) {
      const std::vector<float> cached = LoadCacheRow(args.cache, args.batch.Slot(row, position));
      const float weight = std::exp(
          args.scale * std::inner_product(cached.begin(), cached.end(), absorbed.begin(), 0.0F));
      for (Index i = 0; i < spec.latent_dim; ++i) mixed[i] += weight * cached[i];
      total += weight;
    }
    for (float& value : mixed) value /= total;
    Note(args.key_up.Head(head), query);
    Note(args.value_up.Head(head), mixed.data());
  }

  const GgufModel& model_;
  Importance& importance_;
  std::map<const void*, std::pair<std::string, std::size_t>>
      places_;  // The tensor, and where in it.
};

// `model` is at `path`, and has attn_k_b and attn_v_b. A chunk fits one page.
inline Importance ObserveInference(const GgufModel& model, const std::filesystem::path& path,
                                   std::span<const TokenId> tokens, Index chunk) {
  Importance importance;
  const auto watch = [&](const Plan& plan) -> Result<std::unique_ptr<Backend>> {
    return {std::make_unique<ImportanceOracle>(CreateBackend(plan).value(), model, importance)};
  };
  const auto engine = Engine::Create(OpenCheckpoint(path).value(), {.device = Device::kReference},
                                     Machine::Detect(), watch)
                          .value();
  const SnapshotRef snapshot = engine->snapshots().Take().value();
  const PageId page = 0;
  for (TokenId best = 0; !tokens.empty(); tokens = tokens.subspan(chunk)) {
    const StepSequence sequence{.tokens = tokens.first(chunk),
                                .pages = {&page, 1},
                                .last_logits = snapshot->logits,
                                .state_after = snapshot->state,
                                .logit_rows = chunk};
    engine->Step({&sequence, 1}, &best, [] { return false; }).Check();
  }
  return importance;
}

}  // namespace kimi::test
