bolide_module(engine
  SOURCES adapters/cache.cpp adapters/image.cpp adapters/memory.cpp beam_stops.cpp choices.cpp
          devices.cpp engine.cpp executor_options.cpp formats.cpp inspect.cpp load.cpp output_thread.cpp perplexity.cpp quantize.cpp
          rolling.cpp sampling.cpp sizing.cpp source.cpp step_mix.cpp stop_sequences.cpp stream.cpp text_model.cpp validator.cpp
          watermark.cpp windows.cpp
  USES bolide_chat bolide_compiler bolide_cpu bolide_executor bolide_grammar bolide_hub bolide_models bolide_quantize
       bolide_reply bolide_tokenizer PkgConfig::xxhash)
if(BOLIDE_CUDA)
  target_link_libraries(bolide_engine PUBLIC bolide_cuda)
endif()
