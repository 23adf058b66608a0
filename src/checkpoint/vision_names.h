// What each container calls the modules of a vision tower.
#pragma once

#include <string_view>

namespace kimi {

struct TowerNames {
  std::string_view patches, positions, blocks;
  std::string_view attention_norm, qkv, attention_output, mlp_norm, up, down;  // In a block.
  std::string_view final_norm, patch_norm, projector_up, projector_down, output_norm;
};

inline constexpr TowerNames kCheckpointNames = {
    .patches = "vision_tower.patch_embed.proj",
    .positions = "vision_tower.patch_embed.pos_emb",
    .blocks = "vision_tower.encoder.blocks",
    .attention_norm = "norm0",
    .qkv = "wqkv",
    .attention_output = "wo",
    .mlp_norm = "norm1",
    .up = "mlp.fc0",
    .down = "mlp.fc1",
    .final_norm = "vision_tower.encoder.final_layernorm",
    .patch_norm = "mm_projector.pre_norm",
    .projector_up = "mm_projector.proj.0",
    .projector_down = "mm_projector.proj.2",
    .output_norm = "mm_projector.post_norm",
};

inline constexpr TowerNames kMmprojNames = {
    .patches = "v.patch_embd",
    .positions = "v.position_embd",
    .blocks = "v.blk",
    .attention_norm = "ln1",
    .qkv = "attn_qkv",
    .attention_output = "attn_out",
    .mlp_norm = "ln2",
    .up = "ffn_up",
    .down = "ffn_down",
    .final_norm = "v.post_ln",
    .patch_norm = "mm.input_norm",
    .projector_up = "mm.1",
    .projector_down = "mm.2",
    .output_norm = "mm.post_norm",
};

}  // namespace kimi
