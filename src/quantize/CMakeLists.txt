bolide_module(quantize
  SOURCES calibration.cpp compressed_tensors.cpp output_folder.cpp quantizer.cpp recipes.cpp safetensors_writer.cpp
          scale_search.cpp sites.cpp
  USES bolide_compiler bolide_weights)
# The searches' inner loops are left to the vectorizer.
set_source_files_properties(calibration.cpp recipes.cpp PROPERTIES COMPILE_OPTIONS "-O3;-fno-trapping-math")
