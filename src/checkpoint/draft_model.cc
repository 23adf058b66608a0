#include "checkpoint/draft_model.h"

#include "base/errors.h"
#include "base/numeric.h"
#include "checkpoint/config.h"
#include "checkpoint/draft_config.h"
#include "checkpoint/json.h"
#include "checkpoint/locate.h"
#include "checkpoint/safetensors_file.h"
#include "checkpoint/safetensors_weights.h"
#include "checkpoint/stored_module.h"
#include "encoding/columns.h"

namespace kimi {
namespace {

class DraftSource final : public WeightSource {
 public:
  DraftSource(TensorTable& table, const QuantizationConfig& config, const ModelSpec& target,
              DraftModel& draft)
      : WeightSource(table, UsualNames()),
        config_(config),
        hidden_(target.hidden_size),
        target_vocab_(target.vocab_size),
        draft_(draft),
        spec_(draft.spec) {}

  Status BindDraft(bool norms_taps) {
    KIMI_RETURN_IF_ERROR(BindContext(norms_taps));
    for (std::size_t i = 0; i < spec_.layers.size(); ++i) {
      KIMI_ASSIGN_OR_RETURN(draft_.weights.layers.emplace_back(),
                            DraftLayer(fmt::format("layers.{}.", i)));
    }
    KIMI_RETURN_IF_ERROR(BindHeads());
    KIMI_RETURN_IF_ERROR(BindVocabulary());
    for (const auto& [name, tensor] : table().tensors()) {
      if (tensor.used || IsSurplus(name)) continue;
      return Unsupported("{} has no place in the draft that its config describes",
                         table().Where(name));
    }
    return {};
  }

 private:
  bool HasModule(const std::string& module) const override {
    return StoredModule::Exists(table(), module);
  }
  Result<Matrix> Linear(const std::string& module, Index rows, Index cols) override {
    return StoredModule(table(), module, rows, cols).Read(config_, config_.schemes);
  }
  Result<std::vector<FfnWeights>> Experts(const std::string&, const ModelSpec&) override {
    return Unsupported("a draft has no experts");
  }
  // `t2d` is the inverse of `d2t`, and the verifier's tensors serve only for training.
  bool IsSurplus(std::string_view name) const override {
    return IsHarmless(name) || name == "t2d" || name.starts_with("verifier_");
  }

  // An MLA draft may have either name, and a GQA draft has the second.
  std::string Either(const char* first, const char* second) const {
    return HasModule(first) || (!HasModule(second) && spec_.mla.heads > 0) ? first : second;
  }

  Status BindContext(bool norms_taps) {
    const Index taps = std::ssize(spec_.taps);
    const std::string name = Either("context_proj", "fc");
    KIMI_ASSIGN_OR_RETURN(const Matrix projection, Linear(name, hidden_, taps * hidden_));
    if (!ColumnSeams::Of(projection).Allow(taps)) {
      return Unsupported("{} is quantised in groups that span two taps",
                         table().Where(name + ".weight"));
    }
    for (Index i = 0; i < taps; ++i) {
      DraftWeights::Tap& tap = draft_.weights.taps.emplace_back();
      tap.projection = Columns(projection, i, taps);
      if (!norms_taps) continue;
      KIMI_ASSIGN_OR_RETURN(tap.norm, Norm(fmt::format("fc_norm.{}", i), hidden_));
    }
    KIMI_ASSIGN_OR_RETURN(draft_.weights.context_norm,
                          Norm(Either("context_norm", "hidden_norm"), hidden_));
    return {};
  }

  Result<GqaWeights> Gqa(const std::string& prefix) {
    const GqaSpec& gqa = spec_.gqa;
    GqaWeights w;
    KIMI_ASSIGN_OR_RETURN(w.query, Linear(prefix + "q_proj", gqa.width(), hidden_));
    KIMI_ASSIGN_OR_RETURN(w.key, Linear(prefix + "k_proj", gqa.key_width(), hidden_));
    KIMI_ASSIGN_OR_RETURN(w.value, Linear(prefix + "v_proj", gqa.key_width(), hidden_));
    KIMI_ASSIGN_OR_RETURN(w.query_norm, Norm(prefix + "q_norm", gqa.head_dim));
    KIMI_ASSIGN_OR_RETURN(w.key_norm, Norm(prefix + "k_norm", gqa.head_dim));
    KIMI_ASSIGN_OR_RETURN(w.output, Linear(prefix + "o_proj", hidden_, gqa.width()));
    return w;
  }

  Result<DraftLayerWeights> DraftLayer(const std::string& layer) {
    DraftLayerWeights w;
    KIMI_ASSIGN_OR_RETURN(w.attention_norm, Norm(Join(layer, names().attention_norm), hidden_));
    if (spec_.mla.heads > 0) {
      KIMI_ASSIGN_OR_RETURN(w.mla, Attention(layer, spec_.mla, hidden_));
    } else {
      KIMI_ASSIGN_OR_RETURN(w.gqa, Gqa(layer + "self_attn."));
    }
    KIMI_ASSIGN_OR_RETURN(w.ffn_norm, Norm(Join(layer, names().ffn_norm), hidden_));
    KIMI_ASSIGN_OR_RETURN(w.ffn, Ffn(layer, names().dense, spec_.dense_width, hidden_));
    return w;
  }

  Status BindHeads() {
    DraftWeights& w = draft_.weights;
    DraftTables& tables = draft_.tables;
    KIMI_ASSIGN_OR_RETURN(w.final_norm, Norm(Either("final_norm", "norm"), hidden_));
    if (HasModule("embed_tokens")) {
      KIMI_ASSIGN_OR_RETURN(tables.embedding, Linear("embed_tokens", target_vocab_, hidden_));
    }
    spec_.own_head = HasModule("lm_head") || spec_.vocab_size != target_vocab_;
    if (spec_.own_head) {
      KIMI_ASSIGN_OR_RETURN(w.head, Linear("lm_head", spec_.vocab_size, hidden_));
    }
    if (const Index rank = spec_.markov_rank; rank > 0) {
      KIMI_ASSIGN_OR_RETURN(tables.markov_down,
                            Linear("markov_head.markov_w1", target_vocab_, rank));
      KIMI_ASSIGN_OR_RETURN(w.markov_up, Linear("markov_head.markov_w2", spec_.vocab_size, rank));
    }
    if (spec_.confidence_width > 0) {
      KIMI_ASSIGN_OR_RETURN(tables.confidence,
                            Norm("confidence_head.proj", spec_.confidence_width));
      KIMI_ASSIGN_OR_RETURN(tables.confidence_bias, Vector("confidence_head.proj.bias", {1}));
    }
    return {};
  }

  // `d2t` holds offsets, not ids.
  Status BindVocabulary() {
    if (spec_.vocab_size == target_vocab_ && table().Find("d2t") == nullptr) return {};
    KIMI_ASSIGN_OR_RETURN(const Tensor* offsets, table().Take("d2t", {spec_.vocab_size}));
    if (offsets->type->name != "I64") {
      return Unsupported("{} has type {}, but must be I64", table().Where("d2t"),
                         offsets->type->name);
    }
    std::vector<bool> taken(target_vocab_);
    for (Index i = 0; i < spec_.vocab_size; ++i) {
      const auto offset = LoadUnaligned<std::int64_t>(offsets->data + BytesOf<std::int64_t>(i));
      if (offset < -i || offset >= target_vocab_ - i || taken[i + offset]) {
        return DataLoss("{} moves token {} by {}, which is outside the vocabulary or onto another",
                        table().Where("d2t"), i, offset);
      }
      taken[i + offset] = true;
      draft_.tables.target_ids.push_back(static_cast<TokenId>(i + offset));
    }
    return {};
  }

  const QuantizationConfig& config_;
  Index hidden_;
  Index target_vocab_;
  DraftModel& draft_;
  DraftSpec& spec_;
};

}  // namespace

Result<DraftModel> OpenDraftModel(const std::filesystem::path& path, const ModelSpec& target,
                                  const Matrix& target_embedding) {
  KIMI_ASSIGN_OR_RETURN(const Location location, Locate(path));
  const std::filesystem::path& folder = location.path;
  if (location.container != Container::kSafetensors) {
    return Unsupported("{}: a draft must be a folder of safetensors, not a GGUF", folder.string());
  }
  KIMI_ASSIGN_OR_RETURN(const Value json, ReadJsonFile(folder / kConfigFile));
  const Settings config(folder / kConfigFile, json);
  KIMI_ASSIGN_OR_RETURN(DraftDescription described, DescribeDraft(config, target));
  KIMI_ASSIGN_OR_RETURN(const QuantizationConfig quantization,
                        ReadQuantizationConfig(folder, config));
  KIMI_ASSIGN_OR_RETURN(TensorTable table, ReadSafetensorsFolder(folder, location.shard));

  DraftModel draft{.name = ModelName(folder),
                   .spec = std::move(described.spec),
                   .tables = {.embedding = target_embedding},
                   .notes = std::move(described.notes)};
  KIMI_RETURN_IF_ERROR(
      DraftSource(table, quantization, target, draft).BindDraft(described.norms_taps));
  draft.files = table.ReleaseFiles();
  return draft;
}

}  // namespace kimi
