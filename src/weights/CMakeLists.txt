bolide_module(weights
  SOURCES adapter.cpp checkpoint.cpp config.cpp generation_config.cpp random_tensors.cpp recipes.cpp
          safetensors.cpp safetensors_header.cpp transpose.cpp
          gguf/blocks.cpp gguf/config.cpp gguf/header.cpp gguf/names.cpp gguf/parts.cpp gguf/pipelines.cpp
          gguf/tensors.cpp gguf/tokenizer.cpp
          quantized/compressed_tensors.cpp quantized/layer_tensors.cpp quantized/nearest.cpp quantized/pattern.cpp
          quantized/random_layers.cpp quantized/scheme.cpp quantized/settings.cpp quantized/stored_layers.cpp
          quantized/unpacked.cpp
  USES bolide_core PkgConfig::pcre2)
# Without this, GCC vectorizes only loops of a known length.
target_compile_options(bolide_weights PRIVATE -ftree-vectorize)
