kimi_library(checkpoint
  SOURCES
    checkpoint.cc config.cc cubic_targets.cc description.cc draft_config.cc draft_model.cc
    exclusions.cc fingerprint.cc gguf_file.cc gguf_keys.cc importance.cc
    gguf_split.cc gguf_types.cc gguf_vocabulary.cc gguf_weights.cc json.cc locate.cc model_spec.cc
    model_weights.cc pattern_set.cc quant_methods.cc quantization_config.cc safetensors_file.cc
    safetensors_weights.cc settings.cc stored_module.cc tensor_table.cc tiktoken_vocabulary.cc
    vision_config.cc vision_tower.cc vocabulary.cc weight_source.cc
    file_layout.cc written.cc zero_runs.cc
    writing/export_spec.cc writing/export_tower.cc writing/export_vocabulary.cc
    writing/export_weights.cc writing/gguf_export.cc writing/gguf_header.cc
    writing/folder_contents.cc writing/safetensors_header.cc
  LIBRARIES kimi_base kimi_encoding kimi_uses_pcre2)
